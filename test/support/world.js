// A real hub, real relays and real folders, in one temporary folder.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Postrider } from 'postrider';
import { AdminClient } from '../../dist/client/admin-client.js';
import { HubHome } from '../../dist/hub/node/hub-home.js';
import { HostHome, tokenOf } from '../../dist/config/host-home.js';
import { layoutNamed } from '../../dist/layouts/registry.js';
import { joinTeam } from '../../dist/host/joining.js';
import { mountFolder } from '../../dist/host/mounting.js';
import { Mailbox } from './mailbox.js';
import { postrider, startPostrider } from './processes.js';
import { startProxy } from './proxy.js';
import { until } from './wait.js';

// Each test worker has ports of its own, outside the ephemeral range, so a stopped hub finds its own free again.
let nextPort = 10_000 + 1000 * (Number(process.env.VITEST_POOL_ID ?? 0) % 10) + 10 * (process.pid % 50);

export async function freePort(from) {
  for (;;) {
    const port = from === undefined ? nextPort++ : from++;
    const server = createServer();
    const isFree = await new Promise((resolve) => {
      server
        .once('error', () => resolve(false))
        .listen(port, '127.0.0.1', () => server.close(() => resolve(true)));
    });
    if (isFree) return port;
  }
}

class Home {
  constructor(world, name) {
    this.world = world;
    this.home = join(world.folder, name, 'home');
    this.root = join(world.folder, name, 'mail');
    this.env = { POSTRIDER_HOME: this.home };
  }

  configure(settings) {
    mkdirSync(this.home, { recursive: true });
    writeFileSync(join(this.home, 'config.json'), JSON.stringify(settings));
  }

  run(args, { env, ...options } = {}) {
    return postrider(args, { ...options, env: { ...this.env, ...env } });
  }

  spawn(args, { env, ...options } = {}) {
    const child = startPostrider(args, { ...options, env: { ...this.env, ...env } });
    this.world.children.push(child);
    return child;
  }

  mailbox(agent) {
    return new Mailbox(this.root, agent);
  }

  async startRelay(options) {
    this.relay = this.spawn(['relay', '--json'], options);
    await this.relay.ready();
    return this.relay;
  }
}

class Hub extends Home {
  async start({ args = [], ...options } = {}) {
    this.ports ??= {
      nats: await freePort(),
      grpc: await freePort(),
      http: await freePort(),
      cluster: await freePort(),
    };
    const flags = Object.entries(this.ports).flatMap(([name, port]) => [`--${name}-port`, String(port)]);
    this.child = this.spawn(['hub', '--json', ...flags, ...args], options);
    this.addresses = await this.child.ready();
  }

  serverPid() {
    return Number(readFileSync(join(this.home, 'hub/nats-server.pid'), 'utf8'));
  }

  /** SIGKILL for the hub and its nats-server both, as when the machine dies. */
  async crash() {
    const serverPid = this.serverPid();
    this.child.process.kill('SIGSTOP');
    process.kill(serverPid, 'SIGKILL');
    await this.child.stop('SIGKILL');
  }

  /** While the hub is stopped, counts and drops the connections that are made to its NATS port. */
  async countKnocks() {
    let attempts = 0;
    const server = createServer((socket) => {
      attempts++;
      socket.destroy();
    });
    await once(server.listen(this.ports.nats, '127.0.0.1'), 'listening');
    return { attempts: () => attempts, close: () => once(server.close(), 'close') };
  }

  wipeStore() {
    rmSync(join(this.home, 'hub/jetstream'), { recursive: true });
  }

  async startGateway({ port, flags = [] } = {}) {
    port ??= await freePort();
    const child = this.spawn(['gateway', '--json', '--grpc-port', String(port), ...flags]);
    return { child, port, address: (await child.ready()).grpc };
  }

  admin() {
    return this.world.closeLater(
      new AdminClient({ token: new HubHome(this.home).requireIdentity().adminToken() }),
    );
  }
}

class Host extends Home {
  get membership() {
    return new HostHome(this.home).memberships()[0];
  }

  get token() {
    return tokenOf(this.membership);
  }

  untilTeamIsHealthy() {
    const client = this.world.client({ token: this.token });
    return until('a healthy team', async () => (await client.teamStatus()).healthy, { everyMs: 50 });
  }

  /** Like the next two, it holds from its relay's next start. */
  changeMembership(changes) {
    const changed = (host) => ({ ...host, memberships: [{ ...host.memberships[0], ...changes }] });
    return new HostHome(this.home).updateHost(changed);
  }

  /** There and nowhere else: its gateway takes no WebSocket from it, in the clear or under TLS. */
  async reachNatsAt(natsAddress) {
    const { address } = await startProxy(this.world, this.membership.gatewayAddress, {
      refuses: /http\/1\.1/i,
    });
    await this.changeMembership({ natsAddress, gatewayAddress: address });
  }

  async reachOnlyThrough(url) {
    const shut = `127.0.0.1:${await freePort()}`;
    await this.changeMembership({ natsAddress: shut, gatewayAddress: shut, url });
  }

  async mount(agents, { takeover = false, folder = this.root, layout = 'plain', ...more } = {}) {
    const admin = this.world.closeLater(new AdminClient({ token: this.token }));
    const mounter = { home: new HostHome(this.home), membership: this.membership, admin };
    await mountFolder(mounter, { folder, layout: layoutNamed(layout), agents, takeover, ...more });
    return agents.map((agent) => new Mailbox(folder, agent));
  }
}

/** Sets a team up through the same code as the commands, in this process, which saves their start-up time. */
class Team {
  constructor(world, name) {
    this.world = world;
    this.name = name;
  }

  async host(name, agents = []) {
    const host = new Host(this.world, `${this.name}-${name}`);
    const admin = this.world.hub.admin();
    const invitation = await admin.invite(this.name, name);
    await joinTeam(
      new HostHome(host.home),
      invitation,
      this.world.closeLater(new AdminClient({ invitation })),
    );
    if (agents.length > 0) await host.mount(agents);
    return host;
  }

  /** Host a with alice and host b with bob, both with relays running. */
  async pair(relayOptions) {
    const [a, b] = [await this.host('a', ['alice']), await this.host('b', ['bob'])];
    await Promise.all([a.startRelay(relayOptions), b.startRelay(relayOptions)]);
    return { team: this, a, b, alice: a.mailbox('alice'), bob: b.mailbox('bob') };
  }

  /** Like `pair`. A relay is ready before it has reached the hub, and this waits for that too. */
  async connectedPair() {
    const pair = await this.pair();
    await pair.a.untilTeamIsHealthy();
    return pair;
  }

  token(agent, { takeover = false, ...limits } = {}) {
    return this.world.hub.admin().createToken({ team: this.name, agent, takeover, ...limits });
  }

  async client(agent, options) {
    return this.world.client({ token: await this.token(agent), ...options });
  }
}

export class World {
  children = [];
  #closers = [];
  #teams = 0;

  constructor() {
    // Short, because the homes in it hold sockets.
    this.folder = join(realpathSync(tmpdir()), `postrider-test-${randomUUID().slice(0, 8)}`);
    this.hub = new Hub(this, 'hub');
  }

  static async start(hubSettings) {
    const world = new World();
    if (hubSettings) world.hub.configure(hubSettings);
    await world.hub.start();
    return world;
  }

  team() {
    return new Team(this, `team${++this.#teams}`);
  }

  home(name) {
    return new Host(this, name);
  }

  /** A home for a hub that is to join this world's. */
  furtherHub(name) {
    return new Hub(this, name);
  }

  /** Starts `postrider work` with a token and an empty home. */
  work(token, args, env) {
    return this.home('runner').spawn(['work', ...args], { env: { POSTRIDER_TOKEN: token, ...env } });
  }

  client(options) {
    return this.closeLater(new Postrider(options));
  }

  closeLater(thing) {
    this.#closers.push(thing);
    return thing;
  }

  logs() {
    return this.children
      .map(({ process, stderr }) => `--- ${process.spawnargs.slice(2).join(' ')}\n${stderr}`)
      .join('');
  }

  /** Stops everything but the hub. */
  async tidy() {
    await Promise.all(this.#closers.splice(0).map((thing) => thing.close()));
    await Promise.all(
      this.children.filter((child) => child !== this.hub.child).map((child) => child.stop('SIGKILL')),
    );
    this.children = this.children.filter((child) => child === this.hub.child);
  }

  async close() {
    await this.tidy();
    await this.hub.child?.stop();
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 });
  }
}
