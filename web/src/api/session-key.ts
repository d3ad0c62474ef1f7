// The key with which the server encrypts the cookie. Unlike cookies, local storage is not shared with other ports.
const keyHeader = "freshet-session-key";
const name = `freshet-key ${new URL(document.baseURI).pathname}`;

/** The fallback for a browser that blocks storage, where a sign-in lasts only for this visit. */
let remembered = "";

function currentKey(): string {
  try {
    return localStorage.getItem(name) ?? remembered;
  } catch {
    return remembered;
  }
}

export const newKey = (): string => crypto.getRandomValues(new Uint32Array(8)).join("-");

export function storeKey(key: string): void {
  remembered = key;
  try {
    localStorage.setItem(name, key);
  } catch {
    // `remembered` keeps the key for this visit.
  }
}

export function withSessionKey(init: RequestInit = {}, key = currentKey()): RequestInit {
  const headers = new Headers(init.headers);
  if (!headers.has(keyHeader)) headers.set(keyHeader, key);
  return { ...init, headers };
}
