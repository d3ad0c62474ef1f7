// A loopback server that notes when each request arrives. `/wait/MS` answers after that time, and `/times` lists them.
import { createServer } from "node:http";

const times = [];
const server = createServer(({ url }, response) => {
  if (url === "/times") return void response.end(JSON.stringify(times));
  times.push(performance.now());
  const ms = Number(url.split("/")[2]);
  if (ms > 0) setTimeout(() => response.end("1"), ms);
  else response.end("1");
});
server.listen(Number(process.argv[2]), "127.0.0.1", () => console.log("listening"));
