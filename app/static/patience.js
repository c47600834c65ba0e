// If an event cannot be sent, Gradio reloads the page once the network is back, and all on it is
// lost. So its events wait here until they get through.

const RESEND_MS = 1000;
const impatientFetch = window.fetch.bind(window);

window.fetch = async (resource, options) => {
  const isEvent = /\/gradio_api\/queue\/(join|data)/.test(resource.url ?? resource);
  for (;;) {
    try {
      return await impatientFetch(resource.clone?.() ?? resource, options);
    } catch (error) {
      if (!isEvent || error.name === "AbortError") throw error;
    }
    dispatchEvent(new Event("diet-offline"));
    await pause(RESEND_MS);
  }
};
