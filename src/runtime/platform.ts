import type { Platform } from "../core/platform.js";
import type { ObjectSensor } from "../execution/operators/object-exists/sensor.js";
import { systemPlatform } from "../platform/system-platform.js";
import type { StoreAddress } from "../storage/location.js";
import { inheritableEnv } from "../storage/nats-address.js";

/** Adds checks of cloud objects to a platform. The sensor is loaded by the first check. */
function withSensor(platform: Platform): Platform {
  let sensor: Promise<ObjectSensor> | undefined;
  const look = async (url: string) => {
    sensor ??= import("../execution/operators/object-exists/sensor.js").then(
      ({ ObjectSensor }) => new ObjectSensor(platform.clock, platform.env),
    );
    return (await sensor).recheck(url);
  };
  return { ...platform, statObject: look };
}

/** Returns the real platform. A NATS address's credentials move to their own variables, where they are masked. */
export function platformFor(address: StoreAddress): Platform {
  const platform = withSensor(systemPlatform());
  if (!("servers" in address)) return platform;
  return { ...platform, env: { ...inheritableEnv(platform.env, address), FRESHET_STORE: address.location } };
}
