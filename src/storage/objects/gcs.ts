import { randomUUID } from "node:crypto";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { gaxios } from "google-auth-library";
import { CheckError, TemporaryError } from "../../platform/clouds/client.js";
import { apiOf, authorizer, refusal } from "../../platform/clouds/gcs.js";
import { tryOr } from "../../util/try-or.js";
import { inTime, type ListedObject, partsOf, whileArriving } from "./bucket.js";
import { dateOf, foundIn, neverCached, type OpenBucket, strongTag } from "./conditional.js";

const rights = "storage.objects.get, create, delete and list";
/** The status with which a resumable upload asks for its next part. */
const resumeIncomplete = 308;
const binary = "application/octet-stream";
const noBucket = /bucket does not exist/i;
const createBucket = 'check the bucket\'s name, or create it, as with "gcloud storage buckets create gs://NAME"';

interface Request {
  readonly method?: "POST" | "PUT" | "DELETE";
  readonly body?: Buffer;
  readonly type?: string;
  readonly range?: string;
  /** The statuses that are no failure, besides those of success. */
  readonly expected?: readonly number[];
  /** Replaces the usual time limit. */
  readonly signal?: AbortSignal;
}

interface Listing {
  readonly items?: readonly { readonly name: string; readonly size?: string }[];
  readonly nextPageToken?: string;
}

/** Wraps an object and its settings in one body. A plain upload cannot carry a `Cache-Control`. */
function multipart(name: string, bytes: Uint8Array): Pick<Request, "body" | "type"> {
  const boundary = randomUUID();
  const settings = JSON.stringify({ name, cacheControl: neverCached });
  const head = `--${boundary}\r\ncontent-type: application/json\r\n\r\n${settings}\r\n--${boundary}\r\ncontent-type: ${binary}\r\n\r\n`;
  const body = Buffer.concat([Buffer.from(head), bytes, Buffer.from(`\r\n--${boundary}--`)]);
  return { body, type: `multipart/related; boundary=${boundary}` };
}

export const openGcs: OpenBucket = async (name, env, agent) => {
  let headersFor = authorizer(env, agent, "read_write");
  let hasAnswered = false;
  const objects = `${apiOf(env)}/b/${encodeURIComponent(name)}/o`;
  const uploads = `${apiOf(env).replace(/storage\/v1$/, "upload/storage/v1")}/b/${encodeURIComponent(name)}/o`;

  /** `needsOnlyBucket` is true of a request for which nothing else can be missing, whatever the answer's words. */
  function failure(status: number, answer: string, needsOnlyBucket = false): CheckError {
    if (status === 404 && (needsOnlyBucket || noBucket.test(answer)))
      return new CheckError(`status 404 (no such bucket); ${createBucket}`, status);
    const message = refusal(
      status,
      tryOr(() => JSON.parse(answer), undefined),
      rights,
    );
    // A token may be revoked, or expire early by this machine's clock. The next request gets a new one.
    if (status === 401) headersFor = authorizer(env, agent, "read_write");
    return new (status === 409 || (status === 401 && hasAnswered) ? TemporaryError : CheckError)(message, status);
  }

  async function send(url: string, { method, body, type = binary, range, expected = [], signal }: Request = {}) {
    const headers = new Headers(await headersFor(url));
    if (body) headers.set("content-type", type);
    if (range) headers.set("content-range", range);
    const options = { url, method, body, headers, agent, compress: false, redirect: "manual" } as const;
    const request = (signal: AbortSignal) =>
      gaxios.request<Readable>({ ...options, signal, responseType: "stream", validateStatus: () => true });
    const response = await (signal ? request(signal) : inTime(body ? "part" : "answer", request));
    const { status, data } = response;
    if (status >= 300 && !expected.includes(status))
      throw failure(status, await text(whileArriving(data)), method !== "PUT");
    hasAnswered = true;
    return { status, headers: response.headers, body: data, dateMs: dateOf(response.headers.get("date")) };
  }

  /** Reads an answer of status 404. A missing bucket has it too, and must not look like a missing object. */
  async function checkBucket(body: Readable): Promise<undefined> {
    const answer = await text(whileArriving(body));
    if (noBucket.test(answer)) throw failure(404, answer);
  }

  async function ask(url: string, request?: Request) {
    const response = await send(url, request);
    return { ...response, text: await text(whileArriving(response.body)) };
  }

  return {
    async read(key, unlessTag, signal) {
      const url = `${objects}/${encodeURIComponent(key)}?alt=media${unlessTag ? `&ifGenerationNotMatch=${unlessTag}` : ""}`;
      const { status, headers, body, dateMs } = await send(url, { expected: [304, 404], signal });
      if (status < 300) return foundIn({ body, tag: headers.get("x-goog-generation"), dateMs }, unlessTag, signal);
      await checkBucket(body);
      return { kind: status === 304 ? "unchanged" : "missing", dateMs };
    },
    async writeIf(key, bytes, tag, signal) {
      const url = `${uploads}?uploadType=multipart&ifGenerationMatch=${tag ?? 0}`;
      const answer = await ask(url, { method: "POST", ...multipart(key, bytes), expected: [412], signal });
      const { status, dateMs } = answer;
      if (status !== 412)
        return { kind: "written", tag: strongTag(tryOr(() => JSON.parse(answer.text).generation, undefined)), dateMs };
      // An organization's policy forbids a write with the same status, and for good.
      if (answer.text.includes("orgPolicyConstraintFailed")) throw failure(status, answer.text);
      return { kind: "refused", dateMs };
    },
    async put(key, content) {
      const [parts, url] = [partsOf(content), `${uploads}?name=${encodeURIComponent(key)}&uploadType=`];
      if (parts.length === 1)
        return void (await ask(`${url}media`, { method: "POST", body: await content.read(0, content.bytes) }));
      const session = (await ask(`${url}resumable`, { method: "POST" })).headers.get("location");
      if (!session) throw new Error(`the answer from ${apiOf(env)} is not Cloud Storage's`);
      // The server may keep only the start of a part, and its answer says how much it has.
      for (let start = 0; ; ) {
        const end = Math.min(content.bytes, start + (parts[0]?.end ?? 0));
        const [body, range] = [await content.read(start, end), `bytes ${start}-${end - 1}/${content.bytes}`];
        const { status, headers } = await ask(session, { method: "PUT", body, range, expected: [resumeIncomplete] });
        if (status !== resumeIncomplete) return;
        const kept = Number(/-(\d+)$/.exec(headers.get("range") ?? "")?.[1] ?? -1) + 1;
        if (kept <= start || kept >= content.bytes) throw new TemporaryError("the upload makes no progress", undefined);
        start = kept;
      }
    },
    async get(key) {
      const { status, body } = await send(`${objects}/${encodeURIComponent(key)}?alt=media`, { expected: [404] });
      return status === 404 ? checkBucket(body) : whileArriving(body);
    },
    async list(prefix) {
      const found: ListedObject[] = [];
      for (let token: string | undefined = ""; token !== undefined; ) {
        const query = new URLSearchParams({ prefix, ...(token ? { pageToken: token } : {}) });
        const page: Listing = JSON.parse((await ask(`${objects}?${query}`)).text);
        for (const { name: key, size } of page.items ?? []) found.push({ key, bytes: Number(size ?? 0) });
        token = page.nextPageToken || undefined;
      }
      return found;
    },
    async delete(key) {
      await ask(`${objects}/${encodeURIComponent(key)}`, { method: "DELETE", expected: [404] });
    },
  };
};
