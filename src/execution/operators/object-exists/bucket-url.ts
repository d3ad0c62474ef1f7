import { unescape as percentDecode } from "node:querystring";
import { TaskError } from "../../../util/errors.js";

/** Splits `scheme://bucket/key`. `words` are the provider's names for the parts. @throws TaskError */
export function splitUrl(url: URL, ...words: [bucket: string, key: string]): [bucket: string, key: string] {
  const [bucket, key] = [url.hostname, percentDecode(url.pathname.slice(1))];
  if (bucket && key && url.username === "") return [bucket, key];
  throw new TaskError(`${url.href} needs a ${words.join(" and a ")}, as in ${url.protocol}//${words.join("/")}`);
}
