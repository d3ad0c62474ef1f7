// Chooses some of a graph's keys, of which there may be thousands.
import { useState } from "react";
import { paths, useListing } from "../../api/client.js";
import type { Api } from "../../api/types.js";
import { plural } from "../../format.js";
import { useSettled } from "../../hooks.js";
import { Loaded } from "../../parts/loaded.js";
import { Search } from "../../parts/text.js";

interface Props {
  readonly graph: string;
  /** None stands for all. */
  readonly picked: readonly string[];
  readonly pick: (keys: readonly string[]) => void;
}

const limit = 12;

export function KeyPicker({ graph, picked, pick }: Props) {
  const [search, setSearch] = useState("");
  const found = useListing<Api["Keys"]["items"][number]>(`${paths.graph(graph)}/keys`, {
    q: useSettled(search),
    limit,
  });
  // One that was picked stays in its place when it is unticked, and keeps the focus.
  const [touched, setTouched] = useState(picked);
  const toggle = (key: string): void => {
    setTouched([...touched, key]);
    pick(picked.includes(key) ? picked.filter((each) => each !== key) : [...picked, key]);
  };
  return (
    // Enter in the search must not start the runs.
    <fieldset
      className="group"
      onKeyDown={(event) => event.key === "Enter" && event.target instanceof HTMLInputElement && event.preventDefault()}
    >
      <legend>Keys</legend>
      <div className="toolbar">
        <Search label="Find a key" value={search} change={setSearch} />
        <span className="muted">{picked.length > 0 ? plural(picked.length, "key") : "All, unless you tick some"}</span>
      </div>
      <Loaded result={found}>
        {(items) => (
          <div className="ticks">
            {[...new Set([...touched, ...items.map(({ key }) => key)])].sort().map((key) => (
              <label key={key}>
                <input type="checkbox" checked={picked.includes(key)} onChange={() => toggle(key)} /> {key}
              </label>
            ))}
            {found.more && <span className="muted">Search for the rest.</span>}
            {items.length === 0 && <span className="muted">No key was found.</span>}
          </div>
        )}
      </Loaded>
    </fieldset>
  );
}
