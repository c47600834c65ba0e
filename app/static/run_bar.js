// Beside the status line: which run is on show, and the ways to download one and to load one.

const DOWNLOADS = { run: "Whole run (.zip)", adapter: "Adapter (.zip)", report: "Report (.html)" };

async function saveFile({ name, content }) {
  const response = await fetch(`data:application/octet-stream;base64,${content}`);
  const href = URL.createObjectURL(await response.blob());
  Diet.make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function download(run, kind, statusLine) {
  const answer = await ask("download", { run, kind });
  if (answer.content) saveFile(answer);
  else statusLine.show(answer);
}

class RunBar {
  constructor(shell, onChoose) {
    this.status = new StatusLine();
    this.choice = new Choice("shown", "On show", () => onChoose(this.choice.value));
    this.downloads = Object.entries(DOWNLOADS).map(([kind, label]) =>
      Diet.make("button", { onclick: () => download(this.run, kind, this.status) }, label),
    );
    const load = async (upload) => {
      this.status.show({ state: "running", status: "Opening the run…" });
      const answer = await ask("load_run", { upload, model: dietVisitor.kept.form?.model });
      this.status.show(answer);
      await dietVisitor.refresh();
      if (answer.run) onChoose(answer.run);
    };
    const loader = uploadButtons({ "Load a run": "file" }, shell, load);
    loader.id = "load-run";
    const files = Diet.make("div", { className: "diet-buttons" }, "Download", ...this.downloads);
    const row = Diet.make("div", { className: "diet-run-bar" }, this.choice.element, files, loader);
    this.element = Diet.make("div", {}, row, this.status.element);
  }

  // `run` is null while the run on show is under way, or if it did not finish.
  show(run, isBusy) {
    if (run !== this.run) this.status.show({});
    this.run = run;
    const unfinished = { id: "", label: isBusy ? "The run under way" : "An unfinished run" };
    dietVisitor.remember("shown", run ?? "");
    this.choice.offer(run ? dietVisitor.runs : [unfinished, ...dietVisitor.runs]);
    this.choice.select.disabled = isBusy;
    for (const button of this.downloads) button.disabled = !run;
  }
}
