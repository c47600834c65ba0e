// Links in and out, and the goodbye of a closing page. See tabs/address_bar.py.

function address(host, { props, trigger }) {
  const text = Diet.make("p", { role: "status" });
  const field = Diet.make("input", {
    readOnly: true,
    ariaLabel: "Link",
    onfocus: () => field.select(),
  });
  const hide = () => {
    host.hidden = true;
    props.value = {};
  };
  host.append(text, field, Diet.make("button", { onclick: hide }, "Close"));
  host.classList.add("diet-address");
  host.hidden = true;

  const open = () => {
    if (!location.hash.includes("=")) return;
    host.hidden = true;
    props.value = { opened: location.hash };
    setTimeout(() => trigger("submit"));
  };
  addEventListener("hashchange", open);
  addEventListener("diet-link", open);
  if (pageHasLoaded) open();
  else addEventListener("diet-loaded", open);

  const show = async ({ link, text: words, warning }) => {
    if (!words && !warning) return; // our own value, come back
    host.hidden = false;
    field.hidden = !link;
    text.textContent = warning || words;
    text.className = warning ? "diet-warning" : "";
    host.scrollIntoView({ block: "nearest" });
    if (!link) return;
    field.value = new URL(link, location.href);
    field.focus();
    // Browsers offer the clipboard only on HTTPS and localhost.
    await navigator.clipboard?.writeText(field.value).then(
      () => text.append(" It is copied."),
      () => {},
    );
  };
  return show;
}

let pageHasLoaded = false;

function presence() {
  let session;
  // A page that is `persisted` may come back, as on a phone that switches apps.
  addEventListener("pagehide", ({ persisted }) => {
    if (persisted || !session) return;
    const body = new Blob([JSON.stringify({ data: [session] })], { type: "application/json" });
    navigator.sendBeacon("gradio_api/run/leave", body);
  });
  return (value) => {
    session = value.session;
    pageHasLoaded = true;
    dispatchEvent(new Event("diet-loaded"));
  };
}

// Unlike a plain link, it also works when the address is the same as before.
function linkWithinPage(label, fragment) {
  const onclick = (event) => {
    event.preventDefault();
    history.replaceState(null, "", fragment);
    dispatchEvent(new Event("diet-link"));
  };
  return Diet.make("a", { href: fragment, onclick }, label);
}
