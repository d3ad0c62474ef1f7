// Caches object metadata. An open web UI asks for staleness every few seconds, and clouds charge for each request.
import type { Platform } from "../../core/platform.js";
import type { AppContext } from "../context.js";

type FetchMetadata = NonNullable<Platform["statObject"]>;

const cacheMs = 60_000;
const caches = new WeakMap<
  Platform,
  { readonly atMs: number; readonly byUrl: Map<string, ReturnType<FetchMetadata>> }
>();

/** Returns a context that checks each remote object at most once a minute. Use it for reports, never for operations. */
export function withCachedMetadata({ records, platform }: AppContext): AppContext {
  if (!platform.statObject) return { records, platform };
  const look: FetchMetadata = (url) => {
    const [nowMs, before] = [platform.clock.now(), caches.get(platform)];
    const recent = before && Math.abs(nowMs - before.atMs) < cacheMs ? before : { atMs: nowMs, byUrl: new Map() };
    caches.set(platform, recent);
    const metadata = recent.byUrl.get(url) ?? platform.statObject?.(url);
    if (!url.startsWith("file:")) recent.byUrl.set(url, metadata);
    return metadata;
  };
  return { records, platform: { ...platform, statObject: look } };
}
