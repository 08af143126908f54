// Runs a Compose file's own commands and environments as plain processes, for machines with no engine.
// Volumes become scratch folders, services' names loopback addresses, and ports free ones. As root it also
// takes on each service's uid. Otherwise every id is ours.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  chmodSync,
  chownSync,
  copyFileSync,
  cpSync,
  existsSync,
  mkdirSync,
  readFileSync,
  symlinkSync,
} from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { until } from '../wait.js';
import { freePort } from '../world.js';
import { CHECKOUT, readImage, readServices } from './files.js';
import { ownNetwork } from './own-network.js';
import { IS_ROOT, newCheckout, run } from './user.js';

const PORT = /\b(47\d\d|82\d2)\b/g;
const HOST_NAME = /(?<=--(?:advertise|external-server)=)[\w$]+/g;

/** Stands in for the images, in a folder that every uid can read. Returns its PATH. */
export async function installPrograms(folder) {
  const bin = join(folder, 'bin');
  mkdirSync(bin);
  const { packages } = JSON.parse(readFileSync(join(CHECKOUT, 'package-lock.json'), 'utf8'));
  const needed = Object.keys(packages).filter((path) => path !== '' && !packages[path].dev);
  for (const path of ['package.json', 'dist', 'proto', ...needed])
    if (existsSync(join(CHECKOUT, path)))
      cpSync(join(CHECKOUT, path), join(folder, path), { recursive: true });
  symlinkSync(join(folder, 'dist/cli/main.js'), join(bin, 'postrider'));
  copyFileSync(process.execPath, join(bin, 'node'));
  copyFileSync(process.env.POSTRIDER_NATS_SERVER, join(bin, 'nats-server'));
  await run(['chmod', '-R', 'a+rX', folder]);
  return `${bin}:/usr/local/bin:/usr/bin:/bin`;
}

export class PlainProcesses {
  #image = readImage();
  #ports = new Map();
  #running = new Map();
  #log = '';
  #onNetwork;

  /** `user` owns the checkout. */
  static async of(file, { scratch, PATH, user }) {
    const cluster = Object.assign(new PlainProcesses(), {
      scratch,
      PATH,
      user,
      services: readServices(file),
    });
    cluster.#onNetwork = await ownNetwork();
    cluster.checkout = newCheckout(scratch, user, [file]);
    for (const port of new Set(JSON.stringify(cluster.services).match(PORT)))
      cluster.#ports.set(port, await freePort());
    return cluster;
  }

  /** Starts each service once its dependencies allow, and resolves when all are healthy or have completed. */
  async up() {
    const started = {};
    const start = (name) => (started[name] ??= this.#start(name, reach));
    const reach = async (name, condition) => {
      const service = await start(name);
      if (condition === 'service_healthy') await (service.healthy ??= this.#untilHealthy(name));
      if (condition === 'service_completed_successfully' && (await service.ended) !== 0)
        throw new Error(`${name} failed`);
    };
    await Promise.all(
      Object.entries(this.services).map(([name, { healthCheck }]) =>
        reach(name, healthCheck ? 'service_healthy' : 'service_completed_successfully'),
      ),
    );
  }

  async #start(name, reach) {
    const { dependsOn, command } = this.services[name];
    await Promise.all(dependsOn.map(([other, condition]) => reach(other, condition)));
    const [[program, ...args], options] = this.#inside(name, command);
    const child = spawn(program, args, { ...options, stdio: ['ignore', 'pipe', 'pipe'] });
    for (const output of [child.stdout, child.stderr])
      output.setEncoding('utf8').on('data', (text) => (this.#log += text.replace(/^(?=.)/gm, `${name} | `)));
    const service = { child, ended: once(child, 'close').then(([code]) => code) };
    this.#running.set(name, service);
    return service;
  }

  async #untilHealthy(name) {
    const check = () => {
      const { exitCode, signalCode } = this.#running.get(name).child;
      if ((exitCode ?? signalCode) !== null) throw new Error(`${name} ended with ${exitCode ?? signalCode}`);
      return this.isHealthy(name);
    };
    await until(`${name} to be healthy`, check, { everyMs: 300, timeoutMs: 60_000 }).catch(async (error) => {
      const { stdout, stderr } = await this.exec(name, this.services[name].healthCheck);
      throw new Error(`${error.message}. Its check says: ${stdout}${stderr}`);
    });
  }

  async isHealthy(name) {
    return (await this.exec(name, this.services[name].healthCheck)).code === 0;
  }

  exec(name, command) {
    return run(...this.#inside(name, command));
  }

  /** Runs a command as the user, outside every service. */
  outside(command, env) {
    const options = { env: { PATH: this.PATH, HOME: this.checkout, ...env }, ...this.user };
    return run(...this.#onNetwork(command, options));
  }

  logs() {
    return this.#log;
  }

  /** As an engine does: SIGTERM, and after 10 s SIGKILL. Returns the exit code. */
  stop(name) {
    const { child, ended } = this.#running.get(name);
    const patience = setTimeout(() => child.kill('SIGKILL'), 10_000);
    child.kill();
    return ended.finally(() => clearTimeout(patience));
  }

  /** Keeps the volumes. Returns each service's exit code. */
  async down() {
    const codes = {};
    for (const name of [...this.#running.keys()].reverse()) codes[name] = await this.stop(name);
    this.#running.clear();
    return codes;
  }

  /** A command and its options for `spawn`, as they would be in that service's container. */
  #inside(name, command) {
    const service = this.services[name];
    const image = service.image ? { user: '0:0', environment: [] } : this.#image;
    const [uid, gid] = (service.user ?? image.user).split(':').map(Number);
    const places = this.#placesOf(name);
    const addressOf = (host) => {
      const index = Object.keys(this.services).indexOf(host);
      return index < 0 ? host : `127.0.0.${process.platform === 'linux' ? index + 2 : 1}`;
    };
    const map = (text) =>
      text
        .replace(PORT, (port) => this.#ports.get(port))
        .replace(HOST_NAME, addressOf)
        .replace(`:${this.#image.folders.gid}`, (id) => (IS_ROOT ? id : `:${process.getgid()}`))
        .replace(/\/data\/[\w.]+/g, (path) => places.get(path) ?? `/no/volume/at${path}`);
    const environment = [...image.environment, ...service.environment].map(([key, value]) => [
      key,
      key === 'HOST' ? addressOf(value) : map(value),
    ]);
    const env = { PATH: this.PATH, HOME: '/nonexistent', ...Object.fromEntries(environment) };
    return this.#onNetwork(command.map(map), { env, cwd: this.scratch, ...(IS_ROOT && { uid, gid }) });
  }

  /** Makes a service's volumes if they are new, owned as an engine would leave them. */
  #placesOf(name) {
    const { volumes, image } = this.services[name];
    const { paths, mode, uid, gid } = this.#image.folders;
    const own = image ? [] : paths;
    const places = new Map(own.map((path) => [path, join(this.scratch, 'containers', name, path)]));
    for (const { isBind, source, target } of volumes) {
      const place = isBind ? [this.checkout, relative(CHECKOUT, source)] : [this.scratch, 'volumes', source];
      places.set(target, join(...place));
    }
    for (const [target, place] of places) {
      if (existsSync(place)) continue;
      mkdirSync(dirname(place), { recursive: true });
      mkdirSync(place);
      if (!own.includes(target)) continue;
      chmodSync(place, mode);
      if (IS_ROOT) chownSync(place, uid, gid);
    }
    return places;
  }
}
