import type { World } from "../model/world.js";
import type { StoreAddress } from "../store/location.js";
import { inheritable } from "../store/nats-address.js";
import { systemWorld } from "../system/world.js";

/** In variables of their own, an address's credentials are masked, and reach only a template that names them. */
export function worldFor(address: StoreAddress): World {
  const world = systemWorld();
  if (!("servers" in address)) return world;
  return { ...world, env: { ...inheritable(world.env, address), FRESHET_STORE: address.location } };
}
