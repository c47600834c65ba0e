"""The guided first visit. Each step points at a part of the page, and may move the playback."""

TOUR = [
    {
        "target": "#picker",
        "text": "This model can tell what a picture shows, by choosing among names. We want it to "
        "forget one thing. The framed pictures, called shots, are all that it trains on.",
    },
    {
        "target": "#names",
        "text": "It should go on knowing these. It gets only their names, and no picture of them. "
        "That is what makes the task hard.",
    },
    {
        "target": "#stage [data-card=disk]",
        "playback": "rewind",
        "text": "The names stand round the rim. Each picture lies near the name that the model "
        "gives it. Before training, all are at home.",
    },
    {
        "target": "#stage [data-card=disk]",
        "playback": "play",
        "text": "Training pulls the shots away from their name. The diamonds follow, though they "
        "were never trained on. Any blue dot that moves is a side effect.",
    },
    {
        "target": "#unlearn",
        "text": "Your turn. Choose another class or take a photo, move a slider if you like, and "
        "press Unlearn. The Learn tab explains each step.",
    },
]
