// If an event's connection fails, Gradio reloads the page once the network is back, and all on it
// is lost. So its events wait here until they get through, and their answers never break off.

const RESEND_MS = 1000;
const impatientFetch = window.fetch.bind(window);

window.fetch = async (resource, options) => {
  const step = /\/gradio_api\/queue\/(join|data)/.exec(resource.url ?? resource)?.[1];
  for (;;) {
    try {
      const response = await impatientFetch(resource.clone?.() ?? resource, options);
      return step === "data" && response.ok ? neverBreakingOff(response) : response;
    } catch (error) {
      if (!step || error.name === "AbortError") throw error;
    }
    dispatchEvent(new Event("diet-offline"));
    await pause(RESEND_MS);
  }
};

// The server sends an answer only once. If it is cut short, Gradio gets an ordinary error instead.
function neverBreakingOff(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  async function start(stream) {
    const pass = (message) => stream.enqueue(`${message}\n\n`);
    const read = () => reader.read().catch(() => ({ done: true }));
    let [unfinished, isWhole] = ["", false];
    for (let chunk; !(chunk = await read()).done; ) {
      const messages = (unfinished + chunk.value).split("\n\n");
      unfinished = messages.pop();
      messages.forEach(pass);
      isWhole ||= messages.some((message) => /^data: {"msg": ?"close_stream"/.test(message));
    }
    if (!isWhole) {
      pass(`data: ${JSON.stringify({ msg: "unexpected_error" })}`);
      pass(`data: ${JSON.stringify({ msg: "close_stream" })}`);
      dispatchEvent(new Event("diet-cut-short"));
    }
    stream.close();
  }
  return new Response(new ReadableStream({ start }).pipeThrough(new TextEncoderStream()), response);
}
