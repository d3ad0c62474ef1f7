// The server searches a stretch of a log for each request. This goes on to its end, and from there as it grows.
import { useEffect, useRef, useState } from "react";
import { get } from "../../api/client.js";
import type { Api } from "../../api/types.js";
import type { Selection } from "./window.js";

export type Match = Api["LogMatches"]["items"][number];

interface Found {
  readonly matches: readonly Match[];
  /** `paused` waits to be asked for more, and `following` for the task to write more. */
  readonly state: "searching" | "paused" | "following" | "done";
  readonly error?: Error;
}

/** A page holds so many more each time that it is asked. */
const matchesAtOnce = 10_000;
const followMs = 500;

/** It is for one log and one text. */
export function useLogSearch(path: string, { member, rerun, attempt }: Selection, sought: string, isOpen: boolean) {
  const [found, setFound] = useState<Found>({ matches: [], state: "searching" });
  // A new object starts the search again where it stopped.
  const [wanted, setWanted] = useState({ most: matchesAtOnce });
  // By place, since a line that had not ended is found again.
  const kept = useRef({ byPlace: new Map<string, Match>(), cursor: "" });
  useEffect(() => {
    const stop = new AbortController();
    const { signal } = stop;
    async function search(): Promise<void> {
      for (const { byPlace } = kept.current; !signal.aborted; ) {
        const query = { member, rerun, attempt, q: sought, cursor: kept.current.cursor };
        const { items, next, resume } = await get<Api["LogMatches"]>(`${path}/search`, query, signal);
        for (const match of items) byPlace.set(`${match.after} ${match.line}`, match);
        kept.current.cursor = next ?? resume ?? kept.current.cursor;
        const state = next ? (byPlace.size < wanted.most ? "searching" : "paused") : resume ? "following" : "done";
        setFound(({ matches }) => ({ matches: items.length > 0 ? [...byPlace.values()] : matches, state }));
        if (state === "paused" || state === "done") return;
        if (state === "following") await new Promise((wake) => setTimeout(wake, followMs));
      }
    }
    search().catch((error: Error) => signal.aborted || setFound((last) => ({ ...last, error })));
    return () => stop.abort();
  }, [path, member, rerun, attempt, sought, wanted, isOpen]);
  return { ...found, goOn: () => setWanted({ most: found.matches.length + matchesAtOnce }) };
}
