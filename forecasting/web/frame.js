// Shows the pages inside Airflow's UI.
const pages = new URL(".", import.meta.url).href;

// Not every browser hands a page's light or dark theme down to its frames.
function followTheme(frame) {
  const page = frame.contentDocument?.documentElement;
  if (page) page.style.colorScheme = document.documentElement.style.colorScheme;
}

// The frame's place is kept after the # of Airflow's address, so that it can be reloaded and shared.
function rememberPlace(frame) {
  const place = frame.contentDocument?.URL;
  if (place?.startsWith(pages)) {
    history.replaceState(history.state, "", `${location.pathname}#${place.slice(pages.length)}`);
  }
}

function rememberedPlace() {
  const place = new URL(pages + location.hash.slice(1)).href;
  return place.startsWith(pages) ? place : pages;
}

globalThis.Forecasts = function Forecasts() {
  const frame = React.useRef();
  // A click in the navigation is a new location, and starts a new frame.
  const { key } = ReactRouterDOM.useLocation();
  const src = React.useMemo(rememberedPlace, [key]);
  React.useEffect(() => {
    const themes = new MutationObserver(() => followTheme(frame.current));
    themes.observe(document.documentElement, { attributeFilter: ["style"] });
    return () => themes.disconnect();
  }, []);
  const onLoad = () => {
    followTheme(frame.current);
    rememberPlace(frame.current);
  };
  const style = { border: "none", display: "block", height: "100%", width: "100%" };
  return React.createElement("iframe", { key, ref: frame, onLoad, src, style, title: "Forecasts" });
};
