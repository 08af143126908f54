import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { repositoryIn } from '../code/repositories.js';
import { folderOf, McpSession } from '../mcp/mcp-client.js';
import { repositoryWith, writeFiles } from '../code/support.js';
import { sharedWorld } from '../support/hooks.js';
import { isRunning } from '../support/processes.js';
import { git } from '../support/swarm-stand-in.js';
import { collect, firstOf, until, untilTask } from '../support/wait.js';
import { HELD, POSTRIDER, spawningHost } from './support.js';

const world = sharedWorld();
const sh = (script) => ['--', 'sh', '-c', script];

async function setUp(flags) {
  const team = world.team();
  const [laptop, rack] = [await team.host('laptop'), await spawningHost(team, 'rack')];
  await rack.offer('gpu', flags);
  await rack.serve();
  const parent = world.client({ token: laptop.token });
  const names = async () => (await parent.agents()).map(({ name }) => name);
  return {
    team,
    laptop,
    rack,
    parent,
    names,
    go: (code) => writeFileSync(join(rack.dir, 'go'), String(code)),
  };
}

test('a command gets its prompt and a token, and when it ends its name and tasks are freed and its parent is told why', async () => {
  const script = `${POSTRIDER} task claim --ttl 1h >/dev/null; ${POSTRIDER} send $POSTRIDER_PARENT "$(cat) in $PWD" >/dev/null; echo out; echo err >/dev/stderr; ${HELD}`;
  const { laptop, rack, parent, names, go } = await setUp(sh(script));
  await parent.tasks.create({ subject: 'Work' });
  const prompt = '$(touch pwned); "quoted"';
  expect(await laptop.run(['spawn', 'gpu', prompt, '--name', 'trainer'])).toMatchObject({
    code: 0,
    stdout: 'trainer\n',
  });
  const mail = parent.receive();
  expect((await mail.next()).value).toMatchObject({ from: 'trainer', body: `${prompt} in ${rack.dir}` });
  await rack.pidOf('trainer');
  expect(JSON.parse((await laptop.run(['ps', '--json'])).stdout)).toMatchObject([
    { name: 'trainer', profile: 'gpu', host: 'rack', parent: 'laptop-cli', state: 'running', taskId: 2 },
  ]);
  expect((await parent.agents()).find(({ name }) => name === 'trainer')).toMatchObject({
    state: 'working',
    taskIds: [1],
  });
  await until(
    'its output',
    async () => (await collect(parent.tasks.logs(2))).map(({ text }) => text).join('') === 'out\nerr\n',
  );

  go(7);
  expect((await mail.next()).value).toMatchObject({
    kind: 'notice',
    body: 'The agent trainer on host rack (task 2) has failed: It exited with code 7\nout\nerr',
  });
  expect(await names()).not.toContain('trainer');
  expect(await parent.tasks.get(1)).toMatchObject({ status: 'pending', attempts: 0 });
  await until('its folder to go', () => rack.folders().length === 0);
});

test('spawn picks the host with room, and otherwise fails with the cause', async () => {
  const { team, laptop, rack, parent, go } = await setUp(sh(HELD));
  const other = await spawningHost(team, 'other', { dir: rack.dir });
  await other.offer('gpu', ['--max', '2', ...sh(HELD)]);
  const refusal = async (...args) => {
    const { code, stdout, stderr } = await laptop.run(['spawn', ...args]);
    return `${code}${stdout} ${stderr}`;
  };
  expect(await refusal('gpu', '--host', 'other')).toMatch(/^4 .*the relay of other does not answer/);
  await other.serve();
  const start = (key) => parent.spawns.start({ profile: 'gpu', idempotencyKey: key });
  const agents = await Promise.all(['a', 'a', 'b', 'c'].map(start));
  expect(agents[0]).toEqual(agents[1]);
  expect(
    agents
      .slice(1)
      .map(({ host }) => host)
      .sort(),
  ).toEqual(['other', 'other', 'rack']);
  expect(await refusal('gpu')).toMatch(
    /^4 .*No host has room for another gpu: rack runs 1 of 1, other runs 2 of 2/,
  );
  expect(await refusal('gpu', '--name', 'laptop-cli')).toMatch(
    /^4 .*has a member named "laptop-cli" already/,
  );
  expect(await refusal('cpu')).toMatch(/^2 .*no profile "cpu". Profiles: gpu on rack, gpu on other/);
  expect(await refusal('gpu', '--host', 'laptop')).toMatch(/^2 .*no profile "gpu" on host laptop/);
  await rack.offer('broken', ['--', 'no-such-program']);
  expect(await refusal('broken')).toMatch(/^4 .*did not start on host rack: .*no program no-such-program/);
  go(0);
  expect((await parent.tasks.wait({ ids: agents.map(({ taskId }) => taskId) })).completed).toHaveLength(3);
  expect(agents.map(({ name }) => rack.pidsOf(name).length)).toEqual([1, 1, 1, 1]);
});

test('only those whom the owner allows may ask, send code or stop, and nobody else can take the request', async () => {
  const { team, laptop, rack, parent } = await setUp(sh(HELD));
  const [ci, bot] = [await team.client('ci'), await team.client('bot')];
  await expect(ci.spawns.start({ profile: 'gpu' })).rejects.toThrow(/not open to ci.*--allow ci/);
  await expect(parent.spawns.start({ profile: 'gpu', codeFrom: repositoryWith({}) })).rejects.toThrow(
    /takes no code/,
  );
  await rack.offer('gpu', ['--allow', 'ci', ...sh(HELD)]);
  await expect(parent.spawns.start({ profile: 'gpu' })).rejects.toMatchObject({ code: 'denied' });
  const { name, taskId: id } = await ci.spawns.start({ profile: 'gpu' });
  for (const call of [() => bot.spawns.stop(name), () => bot.tasks.cancel(id), () => parent.tasks.delete(id)])
    await expect(call()).rejects.toMatchObject({ code: 'denied' });
  for (const call of [
    () => ci.tasks.claim({ id }),
    () => ci.tasks.update(id, { queue: 'tasks' }),
    () => ci.tasks.retry(id),
  ])
    await expect(call()).rejects.toThrow(/stands for the spawned agent/);
  expect(await ci.tasks.wait()).toMatchObject({ unfinished: [] });

  const seen = JSON.stringify([
    await ci.spawns.profiles(),
    await ci.tasks.get(id),
    readFileSync(join(world.hub.home, 'hub/teams.json'), 'utf8'),
  ]);
  expect([seen.includes(rack.dir), seen.includes('sleep 0.05')]).toEqual([false, false]);
  expect((await laptop.run(['profile', 'remove', 'gpu'])).stderr).toContain('This home has no profile');
  await rack.run(['profile', 'remove', 'gpu']);
  await expect(ci.spawns.start({ profile: 'gpu' })).rejects.toMatchObject({ code: 'not_found' });
  expect(isRunning(await rack.pidOf(name))).toBe(true);
});

test('its token speaks for it alone, and ends with it', async () => {
  const { rack, parent, go } = await setUp(sh(`echo $POSTRIDER_TOKEN >$DIR/token; ${HELD}`));
  const own = await world
    .client({ token: rack.token })
    .openSession({ name: 'codex', client: 'codex', project: '/shop' });
  const { name, taskId } = await parent.spawns.start({ profile: 'gpu' });
  await rack.pidOf(name);
  const token = readFileSync(join(rack.dir, 'token'), 'utf8').trim();
  const agent = world.client({ token });
  for (const other of [own.agent, 'rack-cli'])
    await expect(agent.send({ to: 'laptop-cli', body: 'x' }, { agent: other })).rejects.toMatchObject({
      code: 'denied',
    });
  await expect(agent.releaseNames({ client: 'codex', project: '/shop', name: 'codex' })).resolves.toEqual([]);
  expect((await agent.openSession({ client: 'codex', project: '/shop' })).agent).toBe(name);
  go(0);
  await untilTask(parent.tasks, taskId, { status: 'completed' });
  await expect(agent.agents()).rejects.toMatchObject({ code: 'unauthenticated' });
});

test('stop asks first, and then ends the whole process group', async () => {
  const polite = `${POSTRIDER} recv --wait 1m >$DIR/asked`;
  const { laptop, rack, parent, names } = await setUp(sh(polite));
  await parent.spawns.start({ profile: 'gpu', name: 'polite' });
  expect(await laptop.run(['stop', 'polite', '--grace', '1m'])).toMatchObject({
    code: 0,
    stdout: 'polite has ended.\n',
  });
  expect(readFileSync(join(rack.dir, 'asked'), 'utf8')).toContain('You are being stopped');

  await rack.offer('gpu', sh(`sh -c 'trap "" TERM; ${HELD}' & wait`));
  const { taskId } = await parent.spawns.start({ profile: 'gpu', name: 'deaf' });
  const pid = await rack.pidOf('deaf');
  expect(await laptop.run(['stop', 'deaf', '--grace', '200ms'])).toMatchObject({ code: 0 });
  expect([isRunning(pid), await names()]).toEqual([false, expect.not.arrayContaining(['deaf'])]);
  const told = await until('both endings', async () => {
    const mail = await collect(parent.receive({ follow: false }));
    return mail.some(({ data }) => data?.task?.id === taskId) && mail;
  });
  expect(told.map(({ body }) => body.split('\n')[0])).toEqual([
    'The agent polite on host rack (task 1) has exited with code 0.',
    'The agent deaf on host rack (task 2) was stopped by laptop-cli.',
  ]);
  expect(await laptop.run(['stop', 'deaf'])).toMatchObject({ code: 2 });
});

test("a relay's restart neither kills nor doubles an agent, and what happened meanwhile is made up for", async () => {
  const { laptop, rack, parent, go } = await setUp(['--max', '3', ...sh(`echo $POSTRIDER_AGENT; ${HELD}`)]);
  const pids = {};
  for (const name of ['stays', 'dies', 'stopped']) {
    await parent.spawns.start({ profile: 'gpu', name });
    pids[name] = await rack.pidOf(name);
  }
  for (const signal of ['SIGTERM', 'SIGKILL']) {
    await rack.relay.stop(signal);
    await rack.serve();
  }
  await rack.relay.stop('SIGKILL');
  expect((await parent.spawns.list()).map(({ state }) => state)).toEqual(['unknown', 'unknown', 'unknown']);
  process.kill(pids.dies, 'SIGKILL');
  expect(await laptop.run(['stop', 'stopped', '--wait', '0s'])).toMatchObject({ code: 3 });
  await rack.serve();
  expect(await parent.tasks.wait({ ids: [2, 3] })).toMatchObject({ failed: [2], completed: [3] });
  expect(Object.values(pids).map(isRunning)).toEqual([true, false, false]);
  go(0);
  await untilTask(parent.tasks, 1, { status: 'completed', result: 'stays\n' });
  expect(Object.keys(pids).map((name) => rack.pidsOf(name).length)).toEqual([1, 1, 1]);
  expect((await collect(parent.tasks.logs(1))).map(({ text }) => text)).toEqual(['stays\n']);
});

test('with code it works in a tree of its own, whose commits can be pulled while it runs and after', async () => {
  const script = `cat a >b; git add b; git commit -qm First; (${HELD}); echo late >c; echo made >$POSTRIDER_ARTIFACTS/made`;
  const { laptop, rack, parent, go } = await setUp(['--code', ...sh(script)]);
  const cwd = repositoryWith({ a: 'old' });
  writeFiles(cwd, { a: 'new' });
  const spawned = await laptop.run(['spawn', 'gpu', '--code'], { cwd });
  expect(spawned).toMatchObject({
    stdout: expect.stringMatching(/^gpu-\w{4}\n$/),
    stderr: expect.stringContaining('Changed: "a"'),
  });
  await rack.pidOf(spawned.stdout.trim());
  expect(await laptop.run(['task', 'pull', '1'], { cwd })).toMatchObject({ code: 0, stderr: '' });
  expect(git(cwd, 'show', 'postrider/1:b')).toBe('new');
  go(0);
  expect((await firstOf(parent.receive())).body).toContain(
    'Run "postrider task pull 1" to get its commits as the branch postrider/1, and 1 artifact',
  );
  await laptop.run(['task', 'pull', '1'], { cwd });
  expect([git(cwd, 'show', 'postrider/1:c'), readFileSync(join(cwd, 'postrider-1/made'), 'utf8')]).toEqual([
    'late',
    'made\n',
  ]);
});

test.each([
  [['--dir', '/no/such', '--', 'true'], /no folder "\/no\/such"/],
  [['--dir', '.'], /either --client or/],
  [['--dir', '.', '--client', 'cursor'], /cannot be started in a terminal/],
  [['--dir', '.', '--client', 'claude', '--permission-mode', 'yolo'], /Choose from plan/],
  [['--dir', '.', '--permission-mode', 'plan', '--', 'true'], /goes with --client/],
  [['--dir', '.', '--allow', 'a b', '--', 'true'], /not a valid name/],
])('profile add refuses %j', async (args, cause) => {
  const host = await world.team().host('rack');
  expect(await host.run(['profile', 'add', 'gpu', ...args])).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(cause),
  });
  expect((await host.run(['profile', 'list', '--json'])).stdout).toBe('[]\n');
});

test("a flood of output keeps its end, and takes little room on the agent's host", async () => {
  const { rack, parent, go } = await setUp(sh(`seq 2000000; ${HELD}`));
  const { name, taskId } = await parent.spawns.start({ profile: 'gpu' });
  await rack.pidOf(name);
  const text = async () => (await collect(parent.tasks.logs(taskId))).map((entry) => entry.text).join('');
  await until('its last line', async () => (await text()).endsWith('\n1999999\n2000000\n'), { everyMs: 200 });
  await until('the older output to go', () => readdirSync(join(rack.folders()[0], 'output')).length <= 2);
  go(0);
  const { result } = await untilTask(parent.tasks, taskId, { status: 'completed' });
  expect([result.length, result.slice(-16)]).toEqual([65_536, '1999999\n2000000\n']);
});

test('an MCP session spawns an agent with its code, sees its log, and is told of its end', async () => {
  const { laptop, go } = await setUp(['--code', ...sh(`cat - notes.txt; echo more >>notes.txt; ${HELD}`)]);
  repositoryIn(folderOf(laptop, 'project'), { 'notes.txt': 'The notes\n' });
  const lead = await McpSession.joined(laptop, 'lead');
  expect(lead.greeting).toContain('- gpu: a command on host rack, 0 of 1 running, takes code');
  const request = { profile: 'gpu', prompt: 'Read: ', name: 'reader', code: true };
  expect(await lead.call('spawn', request)).toMatch(
    /^reader has started on host rack, as task 1\.[^]*Sent commit/,
  );
  expect(await lead.refusal('spawn', { profile: 'gpu' })).toMatch(/No host has room/);
  await until(
    'its log',
    async () => (await lead.call('task_show', { id: 1 })).includes('> Read: The notes'),
    { everyMs: 100 },
  );
  go(0);
  expect(await lead.call('read_mail', { wait_seconds: 30 })).toMatch(
    /exited with code 0[^]*postrider task pull 1/,
  );
  await lead.call('task_add', { subject: 'Test', code: true });
  expect(await lead.call('task_claim')).toMatch(/no task that can be claimed/);
});
