import type { World } from "../model/world.js";
import type { Sensor } from "../operators/object-exists/sensor.js";
import type { StoreAddress } from "../store/location.js";
import { inheritable } from "../store/nats-address.js";
import { systemWorld } from "../system/world.js";

/** Adds checks of cloud objects to a platform. The sensor is loaded by the first check. */
function withSensor(world: World): World {
  let sensor: Promise<Sensor> | undefined;
  const look = async (url: string) => {
    sensor ??= import("../operators/object-exists/sensor.js").then(({ Sensor }) => new Sensor(world.clock, world.env));
    return (await sensor).lookAgain(url);
  };
  return { ...world, look };
}

/** Returns the real platform. A NATS address's credentials move to their own variables, where they are masked. */
export function worldFor(address: StoreAddress): World {
  const world = withSensor(systemWorld());
  if (!("servers" in address)) return world;
  return { ...world, env: { ...inheritable(world.env, address), FRESHET_STORE: address.location } };
}
