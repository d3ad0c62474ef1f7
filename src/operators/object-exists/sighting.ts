import type { Sighting } from "../../model/world.js";

/** One look at one kind of store. Undefined if the object is absent. @throws TaskError for an unusable URL. */
export type Look = (url: URL, signal: AbortSignal) => Promise<Sighting | undefined>;

/** A cloud's client, which keeps its tokens and connections from one look to the next. */
export interface Looker {
  readonly look: Look;
  close(): void;
}

/** A console makes a folder as an object whose name ends in a slash, and some file system drivers as one of this type. */
export const isFolderMarker = (name: string, size: number | undefined, contentType = ""): boolean =>
  name.endsWith("/") || (!size && /^(application\/(x-)?directory|httpd\/unix-directory)\b/i.test(contentType));
