// Signs in with a token or a link.
import { useEffect, useState } from "react";
import { queries, request, urlOf } from "./client.js";
import { newKey, storeKey, withSessionKey } from "./session-key.js";

export async function signIn(proof: { token: string } | { link: string }): Promise<void> {
  const key = newKey();
  await request(urlOf("/session"), withSessionKey({ method: "POST", body: JSON.stringify(proof) }, key));
  storeKey(key);
  await queries.resetQueries();
}

/** Returns a sign-in link's secret, and removes it from the URL and the history. */
function takeLink(): string | undefined {
  const { hash, pathname, search } = window.location;
  const link = /^#sign-in=(.*)/.exec(hash)?.[1];
  if (link !== undefined) window.history.replaceState(null, "", pathname + search);
  return link;
}

interface LinkState {
  readonly isPending: boolean;
  readonly error?: Error;
}

/** Signs in with the link that opened the web UI, or that was pasted into its tab. */
export function useSignInLink(): LinkState {
  const [state, setState] = useState<LinkState>({ isPending: true });
  useEffect(() => {
    const follow = (): void => {
      const link = takeLink();
      setState({ isPending: link !== undefined });
      if (link === undefined) return;
      signIn({ link }).then(
        () => setState({ isPending: false }),
        (error) => setState({ isPending: false, error }),
      );
    };
    follow();
    window.addEventListener("hashchange", follow);
    return () => window.removeEventListener("hashchange", follow);
  }, []);
  return state;
}
