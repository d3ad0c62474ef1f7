import { sharedDeployment } from "./nats.js";
import { defaultStore } from "./project.js";

const deployment = sharedDeployment(1);
defaultStore.onNats = () => deployment.newStore();
defaultStore.serverFolder = () => deployment.servers[0].dir;
