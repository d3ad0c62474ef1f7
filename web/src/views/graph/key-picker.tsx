// Selects some of a graph's partition keys, of which there may be thousands.
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { get, paths, useListing } from "../../api/client.js";
import type { Api } from "../../api/types.js";
import { Loaded } from "../../components/loaded.js";
import { Search } from "../../components/text.js";
import { number, plural } from "../../format.js";
import { useDebounced, useParam } from "../../hooks.js";

interface Props {
  readonly graph: string;
  readonly firstSearch: string;
  /** The text to show while no key is selected. */
  readonly unticked: string;
  readonly picked: readonly string[];
  readonly pick: (keys: readonly string[]) => void;
}

const limit = 12;

/** The most keys that one request may name. */
const pickedMax = 1000;

function KeyPicker({ graph, firstSearch, unticked, picked, pick }: Props) {
  const [search, setSearch] = useState(firstSearch);
  const found = useListing<Api["Keys"]["items"][number]>(`${paths.graph(graph)}/keys`, {
    q: useDebounced(search),
    limit,
  });
  // A key stays in the list after it is deselected, so that it keeps the focus.
  const [touched, setTouched] = useState(picked);
  const toggle = (key: string): void => {
    setTouched([...touched, key]);
    pick(picked.includes(key) ? picked.filter((each) => each !== key) : [...picked, key]);
  };
  return (
    // Pressing Enter in the search field must not start the runs.
    <fieldset
      className="group"
      onKeyDown={(event) => event.key === "Enter" && event.target instanceof HTMLInputElement && event.preventDefault()}
    >
      <legend>Keys</legend>
      <div className="toolbar">
        <Search label="Find a key" value={search} change={setSearch} />
        <span className="muted">{picked.length > 0 ? plural(picked.length, "key") : unticked}</span>
      </div>
      <Loaded result={found}>
        {(items) => (
          <div className="ticks">
            {[...new Set([...touched, ...picked, ...items.map(({ key }) => key)])].sort().map((key) => (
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

/** Starts with the `given` keys, or else with those that the grid's search finds. No selection means all keys. */
export function useKeyPicker({ graph, keyed }: Api["Graph"], given: readonly string[]) {
  const typed = useParam("q")[0].trim();
  const q = keyed && given.length === 0 ? typed : "";
  const [chosen, pick] = useState(q === "" ? given : undefined);
  const found = useQuery({
    queryKey: ["keys found", graph, q],
    queryFn: ({ signal }) => get<Api["Keys"]>(`${paths.graph(graph)}/keys`, { q, limit: pickedMax }, signal),
    enabled: chosen === undefined,
    gcTime: 0,
    staleTime: Infinity,
    refetchInterval: false,
  }).data;
  const picked = chosen ?? found?.items.map(({ key }) => key) ?? [];
  // A search without matches must not select all keys.
  const isReady = chosen !== undefined || picked.length > 0;
  const unticked = isReady ? "All, unless you select some" : "None yet";
  const fields = keyed && (
    <>
      <KeyPicker graph={graph} firstSearch={typed} unticked={unticked} picked={picked} pick={pick} />
      {found?.next && (
        <p className="banner">The search finds more than {number(pickedMax)} keys, and only the first are selected.</p>
      )}
    </>
  );
  return { fields, isReady, keys: picked.length > 0 ? picked : undefined };
}
