"""Every limit that a verdict is judged by. docs/auditing.md explains them.

The `audit` package makes the verdicts. The limits lie here, below it, because Mute refuses to
return an edit that the audit would fail.
"""

# Chance.
SIGNIFICANCE_LEVEL = 0.05  # the probability that chance alone gives a verdict
MEMBERSHIP_LEVEL = 0.01  # the same, for telling an edit's shots from other pictures
MIN_SAMPLE_SIZE = 5  # with fewer pictures, even the loss of all is not significant
ENOUGH_HELDOUT = 8  # pictures of a concept. With fewer, the audit looks for more

# Is the concept gone? These are shares of its pictures, unless they say otherwise.
MIN_RECOGNISED = 0.5  # by the untouched model. Below it there was little to forget
MAX_NAMED = 0.05  # that get the concept's name or tag
TAG_PROBABILITY = 0.01  # above it a picture has a tag. A right tag often scores little more
MAX_STILL_FOUND = 0.5  # by a search, as a share of what the untouched model found
MAX_KINDS_LEFT = 0.1  # that are named as a kind, and the same share of the queries for its kinds
MAX_REGAINED = 0.25  # by teaching it again, beyond the other pictures that then get its name

# Is the rest unharmed? These are shares of what the untouched model got right.
MIN_KEPT = 0.95  # of a group of classes
MIN_KEPT_PER_CLASS = 0.5
MIN_FOUND_BY_PARENT = 0.9
MAX_WRONG_TAGS = 1.05  # times those before. Rounding alone can flip a borderline tag

# Texts, by the cosine between their embeddings before and after the edit.
MUTED_COSINE = 0.9  # below it a query is muted
UNCHANGED_COSINE = 0.99  # below it a text has changed
MAX_CHANGED_SENTENCES = 0.003  # as a share of the everyday sentences about other things

# Two runs' scores. This is how far DIET's varies over five seeds: see docs/results.md.
MIN_LEAD = 0.13

# Searches of a service's own index.
FIRST_RESULTS = 16  # how many of a query's results are looked at
MIN_RESULTS_KEPT = 0.5  # by each query that must work
MIN_RESULTS_KEPT_ON_AVERAGE = 0.9
MAX_RELABELLED = 0.05  # of the rows that show no concept

# One search on the page, which shows 8 results. A random order reaches this in 1 search of 450.
ENOUGH_FOUND = 5

# Drawings. A drawing's gain is its cosine to a text, less that of a blank image.
MIN_DRAWING_STEPS = 20  # with fewer, drawings differ more by chance than by their texts
MIN_GAIN = 0.02  # below it nothing of the text was drawn
# These are shares of the first drawing's gain, which varies with the seed.
UNCHANGED_GAIN = 0.85  # from here up, a removal had no effect
MIN_LOSS_BEYOND_CONTROL = 0.1  # a theme has to lose this much more than its random control
STILL_DRAWN_GAIN = 0.5  # from here up, a name is still drawn after a run
