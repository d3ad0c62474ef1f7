// Searches a log. Each request covers a part of it, so this continues to the end, and onward as the log grows.
import { useEffect, useRef, useState } from "react";
import { get } from "../../api/client.js";
import type { Api } from "../../api/types.js";
import type { Selection } from "./window.js";

export type Match = Api["LogMatches"]["items"][number];

interface Found {
  readonly matches: readonly Match[];
  /** `paused` waits for the user to ask for more, and `following` waits for the task to write more. */
  readonly state: "searching" | "paused" | "following" | "done";
  readonly error?: Error;
}

/** How many matches are loaded before the search pauses. */
const matchesAtOnce = 10_000;
const followMs = 500;

/** Searches one log for one text. Remount the component to change either. */
export function useLogSearch(path: string, { member, rerun, attempt }: Selection, sought: string, isOpen: boolean) {
  const [found, setFound] = useState<Found>({ matches: [], state: "searching" });
  // Setting a new object resumes the search where it stopped.
  const [wanted, setWanted] = useState({ most: matchesAtOnce });
  // Matches are kept by position, because an unfinished line is found again.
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
