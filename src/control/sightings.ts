// Caches object metadata. An open web UI asks for staleness every few seconds, and clouds charge for each request.
import type { World } from "../model/world.js";
import type { Control } from "./control.js";

type Look = NonNullable<World["look"]>;

const keptMs = 60_000;
const kept = new WeakMap<World, { readonly atMs: number; readonly byUrl: Map<string, ReturnType<Look>> }>();

/** Returns a context that checks each remote object at most once a minute. Use it for reports, never for operations. */
export function withRecentSightings({ records, world }: Control): Control {
  if (!world.look) return { records, world };
  const look: Look = (url) => {
    const [nowMs, before] = [world.clock.now(), kept.get(world)];
    const recent = before && Math.abs(nowMs - before.atMs) < keptMs ? before : { atMs: nowMs, byUrl: new Map() };
    kept.set(world, recent);
    const sighting = recent.byUrl.get(url) ?? world.look?.(url);
    if (!url.startsWith("file:")) recent.byUrl.set(url, sighting);
    return sighting;
  };
  return { records, world: { ...world, look } };
}
