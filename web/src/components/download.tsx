import { useMutation } from "@tanstack/react-query";
import { request } from "../api/client.js";

/** How long the blob is kept. By then the browser has started to save it. */
const keptMs = 60_000;

async function save(url: string, fallback: string): Promise<void> {
  const response = await request(url);
  const download = /filename="([^"]+)"/.exec(response.headers.get("content-disposition") ?? "")?.[1] ?? fallback;
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download }).click();
  window.setTimeout(() => URL.revokeObjectURL(href), keptMs);
}

/** A download button. A plain link could not send the session key. */
export function Download({ url, name }: { readonly url: string; readonly name: string }) {
  const saving = useMutation({ mutationFn: () => save(url, name) });
  return (
    <button type="button" disabled={saving.isPending} title={saving.error?.message} onClick={() => saving.mutate()}>
      {saving.error ? "Download failed; try again" : "Download"}
    </button>
  );
}
