// A proxy on loopback that speaks HTTP, SOCKS4 and SOCKS5 on one port. Whatever host is asked for, it connects to loopback.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { onTestFinished } from "vitest";

async function socks5(socket, greeting, next) {
  let login = "";
  if (greeting.subarray(2).includes(2)) {
    socket.write(Buffer.from([5, 2]));
    const given = await next();
    login = `${given.subarray(2, 2 + given[1])}:${given.subarray(3 + given[1])}`;
    socket.write(Buffer.from([1, login.endsWith("wrong") ? 1 : 0]));
  } else socket.write(Buffer.from([5, 0]));
  const request = await next();
  const address = request.subarray(4, -2);
  const host = { 1: address.join("."), 3: String(address.subarray(1)), 4: address.toString("hex") }[request[3]];
  const reply = Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]);
  return { kind: "socks5", host, port: request.readUInt16BE(request.length - 2), login, reply };
}

function socks4(request) {
  const [login, name] = String(request.subarray(8)).split("\0");
  const reply = Buffer.from([0, 90, 0, 0, 0, 0, 0, 0]);
  return {
    kind: "socks4",
    host: name || request.subarray(4, 8).join("."),
    port: request.readUInt16BE(2),
    login,
    reply,
  };
}

function http(head) {
  const [method, target] = String(head).split(" ");
  const { hostname: host, port } = new URL(method === "CONNECT" ? `http://${target}` : target);
  const login = atob(/^proxy-authorization: Basic (\S+)/im.exec(head)?.[1] ?? "");
  if (login.endsWith("wrong")) return { refusal: "HTTP/1.1 407 No\r\ncontent-length: 0\r\n\r\n" };
  const next = method === "CONNECT" ? { reply: "HTTP/1.1 200 OK\r\n\r\n" } : { forward: head };
  return { kind: "http", host, port: Number(port), login, ...next };
}

/**
 * Starts the proxy. `asked` lists each connection's protocol, host and credentials. A password that ends in "wrong" is
 * refused.
 */
export async function forwardProxy() {
  const [asked, sockets] = [[], new Set()];
  const server = createServer(async (socket) => {
    sockets.add(socket.on("error", () => {}));
    const next = () => new Promise((resolve) => socket.once("data", resolve));
    const first = await next();
    const { kind, host, port, login, reply, forward, refusal } =
      first[0] === 5 ? await socks5(socket, first, next) : first[0] === 4 ? socks4(first) : http(first);
    if (refusal) return void socket.end(refusal);
    asked.push([kind, host, login].join(" ").trim());
    const origin = connect(port, "127.0.0.1").on("error", () => socket.destroy());
    sockets.add(origin);
    if (reply) socket.write(reply);
    else origin.write(forward);
    socket.pipe(origin).pipe(socket);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return { asked, address: `127.0.0.1:${server.address().port}` };
}
