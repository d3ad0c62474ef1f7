import type { ObjectMetadata } from "../../../core/platform.js";

/** Returns an object's metadata, or undefined if it is absent. @throws TaskError for an unusable URL. */
export type CheckObject = (url: URL, signal: AbortSignal) => Promise<ObjectMetadata | undefined>;

/** A cloud's client, which keeps its tokens and connections between checks. */
export interface CloudClient {
  readonly check: CheckObject;
  close(): void;
}

/** Recognizes a folder: consoles store one as a name that ends in a slash, and some drivers as a content type. */
export const isFolderMarker = (name: string, size: number | undefined, contentType = ""): boolean =>
  name.endsWith("/") || (!size && /^(application\/(x-)?directory|httpd\/unix-directory)\b/i.test(contentType));
