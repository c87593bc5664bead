// Shows the pages inside Airflow's UI.
//
// Airflow's address holds the page's place after its #, and the frame only follows it. A frame's own history would
// not survive a reload, so it gets none: each link and form in it moves Airflow's address instead.
const pages = new URL(".", import.meta.url).href;

function addressOf(hash) {
  const address = new URL(pages + hash.slice(1)).href;
  return address.startsWith(pages) ? address : pages;
}

// Not every browser hands a page's light or dark theme down to its frames.
function followTheme(page) {
  page?.documentElement?.style.setProperty("color-scheme", document.documentElement.style.colorScheme);
}

// After the login, come back to Airflow's page, and not to the frame's alone.
function returnHereAfterLogin(page) {
  const link = page.getElementById("login");
  if (link) link.search = new URLSearchParams({ next: location.pathname + location.hash });
}

// Hands the address of each link that is followed, and of each form that is sent, to `go`.
function takeOverNavigation(page, go) {
  page.addEventListener("click", (event) => {
    const link = event.target.closest("a[href]");
    const inAnotherWindow = link?.target || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
    if (inAnotherWindow || !link?.href.startsWith(pages)) return;
    event.preventDefault();
    // A download is no place to come back to. If it fails, the frame shows why.
    if (link.hasAttribute("data-download")) page.location.replace(link.href);
    else go(link.href);
  });
  page.addEventListener("submit", (event) => {
    event.preventDefault();
    const address = new URL(event.target.action);
    address.search = new URLSearchParams(new FormData(event.target));
    go(address.href);
  });
}

// How far down each entry of the history was scrolled, for Back and Forward.
const scrolled = new Map();

globalThis.Forecasts = function Forecasts() {
  const frame = React.useRef();
  const navigate = ReactRouterDOM.useNavigate();
  // Addresses that were pasted into the tab all have the same key.
  const { key, hash } = ReactRouterDOM.useLocation();
  const entry = key + hash;

  React.useEffect(() => {
    const view = frame.current.contentWindow;
    view.location.replace(addressOf(hash));
    return () => scrolled.set(entry, view.scrollY);
  }, [entry]);

  React.useEffect(() => {
    const themes = new MutationObserver(() => followTheme(frame.current.contentDocument));
    themes.observe(document.documentElement, { attributeFilter: ["style"] });
    return () => themes.disconnect();
  }, []);

  const go = (address) => {
    const place = `#${address.slice(pages.length)}`;
    navigate({ hash: place }, { replace: place === (location.hash || "#") });
  };
  const onLoad = () => {
    const page = frame.current.contentDocument;
    if (!page?.URL.startsWith(pages)) return;
    followTheme(page);
    returnHereAfterLogin(page);
    takeOverNavigation(page, go);
    if (scrolled.has(entry)) page.defaultView.scrollTo(0, scrolled.get(entry));
  };
  const style = { border: "none", display: "block", height: "100%", width: "100%" };
  return React.createElement("iframe", { ref: frame, onLoad, style, title: "Forecasts" });
};
