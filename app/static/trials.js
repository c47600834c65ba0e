// The run on show, tried as a service: on any query, and on any picture. See serving/trial.py.

class Trials {
  constructor(shell, sections) {
    this.boards = { search: new Board(), trial: new Board() };
    const search = Diet.make("div", { id: "service" }, this.searchForm(), this.boards.search.element);
    sections.extend("Try a search", search);

    const tryOn = (upload) => this.start("trial", "try_pictures", { upload });
    const buttons = uploadButtons({ "Try any picture on both models": "files" }, shell, tryOn);
    buttons.id = "try";
    const trial = Diet.make("div", { id: "trial" }, buttons, this.boards.trial.element);
    sections.extend("Try a picture", trial);
  }

  searchForm() {
    this.query = Diet.make("input", { type: "search", ariaLabel: "Query" });
    const backwards = Diet.make("input", { type: "checkbox", onchange: () => form.requestSubmit() });
    const onsubmit = (event) => {
      event.preventDefault();
      const query = this.query.value.trim() || this.concept;
      this.start("search", "try_search", { query, backwards: backwards.checked });
    };
    const label = Diet.make("label", {}, backwards, "Sort backwards");
    const parts = [this.query, Diet.make("button", {}, "Search"), label];
    const form = Diet.make("form", { className: "diet-search", onsubmit }, ...parts);
    return form;
  }

  belongTo(run) {
    this.run = run;
    this.concept = dietVisitor.runs.find(({ id }) => id === run)?.concepts[0] ?? "";
    this.query.placeholder = `Any query, such as: ${this.concept}`;
    for (const [kind, board] of Object.entries(this.boards)) board.belongTo(kind, run);
  }

  async start(kind, call, request) {
    const answer = await ask(call, { ...request, run: this.run });
    if (answer.job) dietVisitor.refresh();
    else this.boards[kind].refuse(answer.status);
  }
}
