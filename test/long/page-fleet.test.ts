import { testLostWorker } from "../page/lost-worker.js";

testLostWorker({ isApart: true });
