import { once } from 'node:events';
import { connect, createServer } from 'node:net';

function slowDown(socket, bytes, perSecond) {
  if (perSecond === Infinity) return;
  socket.pause();
  setTimeout(() => socket.resume(), (1000 * bytes.length) / perSecond);
}

/** A TCP proxy on loopback, whose connections can be slow, or fall silent without closing. */
export async function startProxy(
  world,
  address,
  { bytesPerSecond = Infinity, bytesUpPerSecond = Infinity, port: ownPort = 0 } = {},
) {
  const [host, port] = address.split(':');
  const links = [];
  let isHeld = false;
  const endsOf = ({ near, far }) => [near, far];
  const server = createServer((near) => {
    const link = { near, far: connect(Number(port), host), up: true, down: true };
    links.push(link);
    near.on('data', (bytes) => {
      if (link.up) link.far.write(bytes);
      slowDown(near, bytes, bytesUpPerSecond);
    });
    link.far.on('data', (bytes) => {
      if (link.down) near.write(bytes);
      proxy.bytesDown += bytes.length;
      slowDown(link.far, bytes, bytesPerSecond);
    });
    for (const socket of [near, link.far]) {
      socket.on('error', () => undefined);
      socket.on('close', () => link.up && link.down && [near, link.far].forEach((end) => end.destroy()));
    }
    if (isHeld) endsOf(link).forEach((end) => end.pause());
  });
  await once(server.listen(ownPort, '127.0.0.1'), 'listening');
  const cut = () => links.splice(0).forEach(({ near, far }) => [near, far].forEach((end) => end.destroy()));
  const proxy = {
    address: `127.0.0.1:${server.address().port}`,
    bytesDown: 0,
    cut,
    /** Open connections carry nothing more. New ones work. */
    stall: () => links.forEach((link) => Object.assign(link, { up: false, down: false })),
    /** Requests on open connections arrive, and their answers are lost. */
    loseReplies: () => links.forEach((link) => (link.down = false)),
    /** No connection carries anything, new ones included, until the returned function lets all of it through late. */
    hold() {
      isHeld = true;
      links.flatMap(endsOf).forEach((end) => end.pause());
      return () => {
        isHeld = false;
        links.flatMap(endsOf).forEach((end) => end.resume());
      };
    },
    close() {
      cut();
      server.close();
    },
  };
  return world.closeLater(proxy);
}
