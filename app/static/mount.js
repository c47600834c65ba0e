// Fills the shells of tabs/widgets.py. Some load before this script does, and wait in a list.

const WIDGETS = {
  note,
  uploader,
  picker,
  stage,
  board,
  comparison,
  auditChoice,
  lesson,
  address,
  privacy,
  connection,
};
const WITH_FIGURES = [stage, board, comparison, lesson];

const plotlyHasLoaded = new Promise((onload) => {
  document.head.append(Diet.make("script", { src: plotlyAddress, onload }));
});

async function mount(shell) {
  if (WITH_FIGURES.includes(WIDGETS[shell.kind])) await plotlyHasLoaded;
  // Beside the shell's template, which Gradio draws again at every change.
  const host = Diet.make("div", { className: "diet" });
  shell.element.after(host);
  const show = WIDGETS[shell.kind](host, shell);
  if (!show) return;
  let shown;
  const showIfNew = () => {
    const text = JSON.stringify(shell.props.value ?? null);
    if (text !== shown && shell.props.value) show(JSON.parse(text));
    shown = text;
  };
  shell.watch("value", showIfNew);
  showIfNew();
}

function note(host, { options }) {
  // Keys can scroll only what takes the focus.
  const line = host.appendChild(Diet.make("p", options.scrolls ? { tabIndex: 0 } : {}));
  return ({ text, warning }) => {
    line.textContent = text;
    line.className = warning ? "diet-warning" : "diet-caption";
    line.role = warning ? "alert" : null;
  };
}

const waiting = window.dietWidgets ?? [];
window.dietWidgets = { push: mount };
waiting.forEach(mount);
