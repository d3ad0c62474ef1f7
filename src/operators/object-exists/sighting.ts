import type { Sighting } from "../../model/world.js";

/** Returns an object's metadata, or undefined if it is absent. @throws TaskError for an unusable URL. */
export type Look = (url: URL, signal: AbortSignal) => Promise<Sighting | undefined>;

/** A cloud's client, which keeps its tokens and connections between checks. */
export interface Looker {
  readonly look: Look;
  close(): void;
}

/** Recognizes a folder: consoles store one as a name that ends in a slash, and some drivers as a content type. */
export const isFolderMarker = (name: string, size: number | undefined, contentType = ""): boolean =>
  name.endsWith("/") || (!size && /^(application\/(x-)?directory|httpd\/unix-directory)\b/i.test(contentType));
