// Machines of a test's own: network namespaces with no route but to each other.
import { execFileSync, spawnSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { onTestFinished } from 'vitest';
import { emptyWorld } from './hooks.js';

const ip = (line) => execFileSync('ip', line.split(' '), { stdio: 'pipe' });

/** Undefined where they can be made. */
export function whyNoNamespaces() {
  if (process.platform !== 'linux' || process.getuid() !== 0) return 'network namespaces need root on Linux';
  const missing = ['ip', 'nft'].find((program) => spawnSync(program, ['-V']).error);
  if (missing) return `${missing} is not installed`;
  const name = `postrider-${randomUUID()}`;
  try {
    ip(`netns add ${name}`);
    ip(`netns exec ${name} nft add table inet probe`);
    return undefined;
  } catch (error) {
    return `this machine refuses a namespace with nftables: ${error.stderr}`;
  } finally {
    spawnSync('ip', ['netns', 'delete', name]);
  }
}

export class Namespace {
  name = `postrider-${randomUUID()}`;
  /** For `Child`. */
  via = ['ip', 'netns', 'exec', this.name];

  constructor() {
    ip(`netns add ${this.name}`);
    onTestFinished(() => void ip(`netns delete ${this.name}`));
    ip(`-n ${this.name} link set lo up`);
  }

  /** This one becomes 10.77.`subnet`.1, and the other 10.77.`subnet`.2. */
  wireTo(other, subnet) {
    const wire = `wire${subnet}`;
    ip(`-n ${this.name} link add ${wire} type veth peer name ${wire} netns ${other.name}`);
    [this, other].forEach(({ name }, index) => {
      ip(`-n ${name} address add 10.77.${subnet}.${index + 1}/24 dev ${wire}`);
      ip(`-n ${name} link set ${wire} up`);
    });
  }

  /** Silently drops the packets that match, in both directions, until `heal`. */
  drop(match) {
    const chain = (hook) => `chain ${hook} { type filter hook ${hook} priority 0; ${match} drop; }`;
    ip(`netns exec ${this.name} nft table inet cut { ${chain('input')}; ${chain('output')}; }`);
  }

  heal() {
    ip(`netns exec ${this.name} nft flush ruleset`);
  }
}

/** The first is wired to each of the others. */
export function machines(...names) {
  const spaces = names.map(() => new Namespace());
  spaces.slice(1).forEach((space, index) => spaces[0].wireTo(space, index + 1));
  const world = emptyWorld();
  return names.map((name, index) => {
    const [home, space] = [world.home(name), spaces[index]];
    const run = (args, options) => home.run(args, { ...options, via: space.via });
    return {
      world,
      home,
      space,
      run,
      spawn: (args, options) => home.spawn(args, { ...options, via: space.via }),
    };
  });
}
