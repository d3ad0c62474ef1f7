// A setup file that puts each project's store on a NATS server.
import { sharedDeployment } from "./nats.js";
import { defaultStore } from "./project.js";

const deployment = sharedDeployment(1);
defaultStore.onNats = () => deployment.newStore();
defaultStore.serverFolder = () => deployment.servers[0].dir;
