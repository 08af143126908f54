// Runs the README's own commands. The `npm` ones are run by .ci/run, and by the tests of the demo and the package.
import { spawn } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { delimiter, dirname, join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { machine } from '../service/machine.js';
import { emptyWorld } from '../support/hooks.js';
import { Mailbox } from '../support/mailbox.js';
import { Child, MAIN } from '../support/processes.js';
import { until } from '../support/wait.js';
import { freePort } from '../support/world.js';

const README = readFileSync('README.md', 'utf8');
const blocksIn = (language) =>
  [...README.matchAll(new RegExp(`\`\`\`${language}\\n([^]*?)\`\`\``, 'g'))].map(([, text]) => text);

/** A shell that stops at the first command that fails. Nothing in it may reach this user's own settings or services. */
function terminal(world, { home, root }) {
  const { folder } = machine(world, { home, env: { POSTRIDER_HOME: home } });
  const { PATH, POSTRIDER_NATS_SERVER } = process.env;
  const env = {
    HOME: folder,
    POSTRIDER_HOME: home,
    PATH: world.folder + delimiter + PATH,
    POSTRIDER_NATS_SERVER,
  };
  const shell = spawn('bash', ['-e'], { cwd: dirname(root), env, detached: true });
  world.closeLater({ close: () => spawn('kill', ['-KILL', '--', `-${shell.pid}`]) });
  let output = '';
  for (const stream of [shell.stdout, shell.stderr]) stream.on('data', (text) => (output += text));
  return async function type(commands, sign = /^@done$/m) {
    output = '';
    shell.stdin.write(`{ ${commands}\n} </dev/null\necho @done\n`);
    await until(`${sign} after ${commands}`, () => sign.test(output) || shell.exitCode !== null, {
      timeoutMs: 60_000,
    });
    expect(output).toMatch(sign);
    return output;
  };
}

test("the README's commands do what it says", async () => {
  const world = emptyWorld();
  const [first, second] = [world.hub, world.home('second')];
  const [npm, onFirst, onSecond, mountFirst, mountSecond, agents, code, runner, stalls, ...untested] =
    blocksIn('sh');
  expect([npm.match(/^npm \w+/gm), untested]).toEqual([['npm start', 'npm test', 'npm link'], []]);
  first.configure({
    hub: { natsPort: await freePort(), grpcPort: await freePort(), httpPort: await freePort() },
  });
  symlinkSync(MAIN, join(world.folder, 'postrider'));

  // A test opens no port to the network.
  const [type, typeOnSecond] = [terminal(world, first), terminal(world, second)];
  const [invitation] = /^pri_\S+$/m.exec(await type(onFirst.replace('0.0.0.0', '127.0.0.1 --tls')));
  await typeOnSecond(onSecond.replace('INVITATION', invitation));
  expect(await type('postrider recv')).toContain('hello');
  await type(mountFirst);
  await typeOnSecond(mountSecond);
  const [alice, bob] = [new Mailbox(first.root, 'alice'), new Mailbox(second.root, 'bob')];
  expect(await alice.bodies(1)).toEqual(['hi']);

  await type(runner);
  await alice.finds(({ from, body }) => from === 'tasks' && body.trim() === 'hello');
  expect(await type(stalls)).toMatch(
    /^Team demo is healthy[^]*^Task 1: Say hello[^]* completed [^]*^0 faults[^]* The hub is ready/m,
  );

  // The client itself is started by `npm run test:agents`, and here `touch` takes its place.
  const [setup] = agents.split('\n');
  await type(`mkdir shop; (cd shop; git init -q; ${setup}\n)`);
  expect(readFileSync(join(dirname(first.root), '.claude.json'), 'utf8')).toContain('postrider');
  const [profile, spawning, pull] = code.split('\n');
  await typeOnSecond(`mkdir shop; ${profile.replace(/--client claude (--code).*/, '$1 -- touch trained')}`);
  const commit = 'git -c user.name=Test -c user.email=test@localhost commit -q --allow-empty -m First';
  const spawned = `unset POSTRIDER_TOKEN; cd shop; ${commit}; ${spawning}\npostrider task wait 2; ${pull.replace('pull 1', 'pull 2')}`;
  expect(await type(`(${spawned}\ngit ls-tree postrider/2)`)).toContain('trained');

  const [token] = /^prt_\S+$/m.exec(await type('echo "$POSTRIDER_TOKEN"'));
  const [program, ...otherPrograms] = blocksIn('ts');
  expect(otherPrograms).toEqual([]);
  world.children.push(new Child(['--input-type=module', '-e', program], { env: { POSTRIDER_TOKEN: token } }));
  bob.drop({ to: 'ci', body: 'Anybody there?' });
  expect(await bob.bodies(1)).toEqual(['Got it']);
});

test('the README lists every page, and every link in the manual leads somewhere', () => {
  const pages = readdirSync('docs').flatMap((name) => (name.endsWith('.md') ? `docs/${name}` : []));
  for (const page of pages) expect.soft(README).toContain(`(${page})`);
  const anchorsIn = (path) =>
    readFileSync(path, 'utf8')
      .match(/(?<=^#+ ).*/gm)
      .map((title) =>
        title
          .toLowerCase()
          .replace(/[^\w -]/g, '')
          .replaceAll(' ', '-'),
      );
  for (const page of ['README.md', ...pages]) {
    for (const [link, file, anchor] of readFileSync(page, 'utf8').matchAll(
      /\]\((?!https?:)([^)#]*)#?([^)]*)\)/g,
    )) {
      const path = file ? resolve(dirname(page), file) : page;
      expect
        .soft(existsSync(path) && (!anchor || anchorsIn(path).includes(anchor)), `${page}: ${link}`)
        .toBe(true);
    }
  }
});
