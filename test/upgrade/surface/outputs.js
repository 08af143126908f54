// Uses each command of one build, and notes every JSON key that comes out, with its type.
import { until } from '../../support/wait.js';
import { freePort } from '../../support/world.js';
import { install } from '../builds.js';
import { writeAttachment } from '../contents.js';

function keysIn(value, path) {
  if (Array.isArray(value)) return [`${path}: array`, ...value.flatMap((item) => keysIn(item, `${path}[]`))];
  if (value === null || typeof value !== 'object')
    return [`${path}: ${value === null ? null : typeof value}`];
  return Object.entries(value).flatMap(([key, inner]) => keysIn(inner, `${path}.${key}`));
}

const HAS_SUBCOMMANDS = ['task', 'queue', 'team'];

export class Tour {
  found = [];
  /** The commands that it has used. */
  used = new Set();

  constructor(build, world) {
    Object.assign(this, { world, hub: install(build, world.hub), host: install(build, world.home('a')) });
    this.shell = install(build, world.home('shell'));
  }

  note(label, value) {
    this.found.push(...keysIn(value, `${label} `));
    return value;
  }

  /** Starts `postrider LINE --json MORE`. `read` waits for that exit code, notes every line, and gives the first. */
  start(home, line, { more = [], code = 0 } = {}) {
    const words = line.split(' ');
    const command = words.slice(0, HAS_SUBCOMMANDS.includes(words[0]) ? 2 : 1).join(' ');
    this.used.add(command);
    const child = home.spawn([...words, '--json', ...more]);
    const label = code === 0 ? command : `${command} (exit code ${code})`;
    const read = async () => {
      const ended = await child.ended;
      if (ended.code !== code)
        throw new Error(`"postrider ${line}" ended with ${ended.code}:\n${ended.stderr}`);
      return ended.stdout
        .split('\n')
        .filter(Boolean)
        .map((text) => this.note(label, JSON.parse(text)))[0];
    };
    return { child, read, ready: async () => this.note(label, await child.ready()) };
  }

  run(home, line, options) {
    return this.start(home, line, options).read();
  }

  prepare() {
    return this.run(this.hub, 'hub --prepare --nats-port 0 --grpc-port 0 --http-port 0');
  }

  async everything() {
    await this.prepare();
    await this.#setUp();
    const watch = this.start(this.shell, 'watch');
    await watch.child.logged(/Watching/);
    await this.#mail();
    await this.#tasks();
    await this.#coordination();
    await this.#monitoring();
    watch.child.process.kill();
    await watch.read();
    await this.#takeDown();
    return this;
  }

  async #setUp() {
    const { hub, host, shell } = this;
    await hub.start();
    this.note('hub', hub.addresses);
    this.gateway = this.start(hub, `gateway --grpc-port ${await freePort()}`);
    await this.gateway.ready();
    await this.run(host, 'join', { more: [(await this.run(hub, 'invite a --team red')).invitation] });
    await this.run(hub, 'queue add pool');
    await this.run(host, 'mount --agent alice --serve dev=pool', { more: [host.root] });
    shell.env.POSTRIDER_TOKEN = (await this.run(hub, 'token me --expires 1d')).token;
    this.relayPort = await freePort();
    this.relay = this.start(host, `relay --http-port ${this.relayPort}`);
    await this.relay.ready();
    this.attach = ['--attach', writeAttachment(this.world.folder, 'a file')];
  }

  async #mail() {
    const { host, shell } = this;
    const alice = host.mailbox('alice');
    const { id } = await this.run(shell, 'send alice,dev Hello --data {"n":1} --wait delivered', {
      more: this.attach,
    });
    this.note('an inbox file', alice.inbox()[0]);
    writeAttachment(alice.folder, 'reply');
    alice.drop({ to: ['me', 'dev'], body: 'Hi', replyTo: id, data: { n: 2 }, attachments: ['reply.txt'] });
    const reply = await this.run(shell, 'recv --wait 30s', { more: ['--save-to', shell.root] });
    await this.run(shell, `send alice Again --reply-to ${reply.id} --wait delivered`);
    this.note('an inbox file', alice.inbox().at(-1));
    await this.run(shell, `trace ${id}`);
    await this.run(shell, 'send pool Work');
    this.note("a pool's file", await host.mailbox('dev').finds(({ task }) => task));
  }

  async #tasks() {
    const run = (line, options) => this.run(this.shell, line, options);
    const { id } = await run('task add One --description Text --data {"n":1} --max-attempts 1', {
      more: this.attach,
    });
    const second = (await run(`task add Two --blocked-by ${id}`)).id;
    const claim = async (flags = '') => [await run(`task claim --ttl 10m${flags}`)].flat()[0].lease;
    const watch = this.start(this.shell, `task watch ${id}`);
    // It does not say when it has begun.
    for (let turn = 0; watch.child.stdout === '' && !watch.child.hasEnded; turn++)
      await run(`task update ${id} --priority ${turn % 50}`);
    await run(`task release ${id} --lease ${await claim(' --batch')}`);
    await run(`task fail ${id} --lease ${await claim()} --reason Broken`);
    await run(`task wait ${id} ${second}`, { code: 1 });
    await run(`task retry ${id}`);
    const lease = await claim();
    await run(`task renew ${id} --lease ${lease}`);
    await run(`task done ${id} --lease ${lease} --result Fine`);
    await until('the last event', () => watch.child.stdout.includes('task.completed'));
    watch.child.process.kill();
    await watch.read();
    await run(`task show ${id}`, { more: ['--save-to', this.shell.root] });
    const script = 'cat; env | grep ^POSTRIDER_TASK_ | cut -d = -f 1';
    await run('work --until-empty', { more: ['sh', '-c', script] });
    const [stdin, ...variables] = (await run(`task show ${second}`)).result
      .trim()
      .split(/\n?(?=POSTRIDER_TASK_)/);
    this.note("a runner's stdin", JSON.parse(stdin));
    this.found.push(...variables.map((name) => `a runner's ${name}`));
    const last = (await run('task add Three --max-attempts 1')).id;
    await run('work --once', { more: ['false'], code: 1 });
    const spare = (await run('task add Four')).id;
    await run(`task cancel ${spare}`);
    await run('task list');
    await run(`task delete ${spare}`);
    await run(`trace ${last}`);
    await run('queue list');
  }

  async #coordination() {
    const { hub, host, shell } = this;
    const alice = host.mailbox('alice');
    const asking = this.start(shell, 'ask alice Which?');
    const question = await alice.finds(({ kind }) => kind === 'question');
    await this.run(hub, `respond ${question.id} That --data {"n":1}`);
    await asking.read();
    const stopping = this.start(shell, 'shutdown alice', { code: 4 });
    const { id: replyTo } = await alice.finds(({ kind }) => kind === 'shutdown_request');
    alice.drop({
      to: 'me',
      kind: 'shutdown_response',
      replyTo,
      body: '',
      data: { approved: false, reason: 'Busy' },
    });
    await stopping.read();
    await alice.has('sent', alice.drop({ to: 'me', kind: 'idle', body: 'Resting' }));
    const isSummarised = ({ summary }) => summary;
    await until('the summary', async () => (await this.run(shell, 'team list'))[0].agents.some(isSummarised));
  }

  async #monitoring() {
    const { hub, host, shell } = this;
    await this.run(shell, 'status --patience 1ms');
    await this.run(host, 'doctor');
    for (const [name, port] of Object.entries({ hub: hub.ports.http, relay: this.relayPort })) {
      for (const route of ['/healthz', '/readyz', '/metrics']) {
        const answer = await fetch(`http://127.0.0.1:${port}${route}`);
        const metrics = (await answer.text()).match(/^# TYPE postrider_.*/gm) ?? [];
        this.found.push(...[answer.status, ...metrics].map((text) => `the ${name}'s ${route} ${text}`));
      }
    }
  }

  async #takeDown() {
    const { hub, host } = this;
    await this.run(host, 'unmount', { more: [host.root] });
    await Promise.all([this.relay.child.stop(), this.gateway.child.stop()]);
    await this.run(hub, 'queue add spare');
    await this.run(hub, 'queue remove spare');
    await this.run(hub, 'revoke me');
    await this.run(hub, 'revoke a');
    await this.run(hub, 'invite b --team blue');
    await this.run(hub, 'team delete blue');
    await hub.child.stop();
    hub.configure({ client: { timeout: '200ms' } });
    await this.run(hub, 'status --team red', { code: 6 });
  }
}
