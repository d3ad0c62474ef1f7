import { testLostWorker } from "./lost-worker.js";

testLostWorker({ isApart: false });
