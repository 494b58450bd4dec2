import { render } from "preact";
import { useEffect, useState } from "preact/hooks";
import "uplot/dist/uPlot.min.css";
import { FleetView } from "./fleet";
import { KeyspaceView } from "./keyspace";
import { KeyspacesView } from "./keyspaces";
import { token } from "./live";
import { NodeView } from "./node";
import { Notice } from "./view";
import "./style/base.css";
import "./style/parts.css";
import "./style/figures.css";

const themeKey = "kaiso-theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(themeKey) ?? (systemIsDark.matches ? "dark" : "light");
  dispatchEvent(new Event("themechange"));
}

/** A choice that agrees with the system's is forgotten, so that the page follows the system again. */
function switchTheme() {
  const dark = document.documentElement.dataset.theme !== "dark";
  if (dark === systemIsDark.matches) localStorage.removeItem(themeKey);
  else localStorage.setItem(themeKey, dark ? "dark" : "light");
  applyTheme();
}

function viewAt(section: string, id: string) {
  if (section === "") return <FleetView />;
  if (section === "nodes" && id) return <NodeView id={id} />;
  if (section === "keyspaces") return id ? <KeyspaceView id={id} /> : <KeyspacesView />;
  return <Notice title="No such page">The dashboard has the fleet, its nodes and its keyspaces.</Notice>;
}

function App() {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    addEventListener("hashchange", () => setHash(location.hash));
    setHash(location.hash);
  }, []);
  // A keyboard goes on from the top of each new page.
  useEffect(() => {
    scrollTo(0, 0);
    if (hash) document.querySelector("main")?.focus({ preventScroll: true });
  }, [hash]);
  const [, section = "", id = ""] = hash.split("/");
  const tab = (current: boolean, href: string, label: string) => (
    <a href={href} aria-current={current ? "page" : undefined}>
      {label}
    </a>
  );
  return (
    <>
      <header class="bar">
        <span class="brand">
          <img src="icon.svg" alt="" width="22" height="22" />
          Kaiso
        </span>
        <nav aria-label="Views">
          {tab(section !== "keyspaces", "#/", "Fleet")}
          {tab(section === "keyspaces", "#/keyspaces", "Keyspaces")}
        </nav>
        {token.get() && <button onClick={() => token.set(null)}>Sign out</button>}
        <button class="theme" onClick={switchTheme} aria-label="Switch between light and dark" title="Light or dark" />
      </header>
      <main key={hash} tabIndex={-1}>
        {viewAt(section, encodeURIComponent(id))}
      </main>
      <footer>
        <a href="licenses.txt">Licences</a>
      </footer>
    </>
  );
}

systemIsDark.addEventListener("change", applyTheme);
applyTheme();
render(<App />, document.getElementById("app")!);
