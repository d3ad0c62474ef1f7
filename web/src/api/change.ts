// Sends a request that changes something: first as a dry run, and then with the id of the preview that was shown.
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { send } from "./client.js";

export interface Change<Effect> {
  /** The effect of the current request. Absent while it loads, and if the request would be refused. */
  readonly effect: Effect | undefined;
  /** The current effect, or the previous one while the current one loads. */
  readonly lastEffect: Effect | undefined;
  readonly error: Error | null;
  reload(): void;
  /** Sends the real request. `written` holds fields as JSON text that the user typed, whose numbers must stay exact. */
  perform(options?: { preview?: string; written?: Readonly<Record<string, string>> }): Promise<unknown>;
}

/** Previews a request. The preview never reloads by itself, so it cannot change before the user confirms it. */
export function useChange<Effect extends { readonly preview?: string }>(
  path: string,
  body: object = {},
  isEnabled = true,
): Change<Effect> {
  const { data, error, isFetching, isPlaceholderData, refetch } = useQuery({
    queryKey: ["dry run", path, body],
    queryFn: ({ signal }) => send<Effect>(path, { ...body, dry_run: true }, "POST", signal),
    enabled: isEnabled,
    gcTime: 0,
    placeholderData: keepPreviousData,
    refetchInterval: false,
    refetchOnWindowFocus: false,
    refetchOnReconnect: false,
  });
  const effect = error || isFetching || isPlaceholderData ? undefined : data;
  return {
    effect,
    lastEffect: data,
    error: isFetching ? null : error,
    reload: () => void refetch(),
    perform({ preview = effect?.preview, written = {} } = {}) {
      const more = Object.entries(written).map(([name, json]) => `,${JSON.stringify(name)}:${json}`);
      return send(path, `${JSON.stringify({ ...body, preview }).slice(0, -1)}${more.join("")}}`);
    },
  };
}
