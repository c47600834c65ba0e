// Upload buttons, which also take dropped files. serving/uploads.py says why names are random.

const UPLOADS_AT_ONCE = 4;

// `buttons` maps a label to "file", "files" or "folder". `onSent` is given the upload.
function uploadButtons(buttons, { options, upload }, onSent) {
  const host = Diet.make("div", { className: "diet-buttons" });
  const progress = Diet.make("span", { className: "diet-caption", role: "status" });

  async function sendAll(files) {
    const { mostBytes, mostFiles } = options;
    if (files.length > mostFiles) {
      throw new Error(`That is more than the limit of ${mostFiles} files at once. Zip them.`);
    }
    if (files.reduce((sum, file) => sum + file.size, 0) > mostBytes) {
      throw new Error(`That is larger than the limit of ${mostBytes / 1e6} MB an upload.`);
    }
    const queue = [...files];
    const sent = [];
    const sendInTurn = async () => {
      for (let file; (file = queue.shift());) {
        progress.textContent = `${sent.length} of ${files.length}`;
        const { path } = await upload(new File([file], randomId())).catch(() => {
          queue.length = 0;
          throw new Error(
            `${file.name} could not be uploaded. Check the connection and try again.`,
          );
        });
        // Not called `path`, which Gradio would take for a file of its own.
        sent.push({ stored: path, name: file.webkitRelativePath || file.name });
      }
    };
    await Promise.all(Array.from({ length: UPLOADS_AT_ONCE }, sendInTurn));
    return { files: sent };
  }

  async function send(files) {
    if (!files.length) return;
    const sent = await sendAll(files).catch((error) => ({ error: error.message }));
    progress.textContent = "";
    onSent(sent);
  }

  for (const [label, kind] of Object.entries(buttons)) {
    const input = Diet.make("input", { type: "file", hidden: true, multiple: kind !== "file" });
    input.webkitdirectory = kind === "folder";
    input.onchange = () => send([...input.files]).finally(() => (input.value = ""));
    host.append(input, Diet.make("button", { onclick: () => input.click() }, label));
  }
  host.append(progress);
  host.ondragover = (event) => event.preventDefault();
  host.ondrop = (event) => {
    event.preventDefault();
    send([...event.dataTransfer.files]);
  };
  return host;
}

function uploader(host, shell) {
  const onSent = (sent) => {
    shell.props.value = sent;
    setTimeout(() => shell.trigger("upload"));
  };
  host.append(uploadButtons(shell.options.buttons, shell, onSent));
}
