// Takes the README's picture of the dashboard, from a real team under made-up traffic: node scripts/screenshot.js [MINUTES] [FOLDER]
import { setTimeout as sleep } from 'node:timers/promises';
import { launchBrowser } from '../test/support/browser.js';
import { World } from '../test/support/world.js';

const [minutes = '10', folder = 'docs'] = process.argv.slice(2);
const HOSTS = { laptop: ['lead', 'designer'], 'build-box': ['coder', 'tester'], 'gpu-1': ['reviewer'] };
const CHATTER = [
  ['lead', 'coder'],
  ['coder', 'tester'],
  ['tester', 'coder'],
  ['coder', 'reviewer'],
  ['designer', 'lead'],
  ['reviewer', 'lead'],
];
const TASKS = [
  ['Design the schema'],
  ['Write the migration', 1],
  ['Update the API', 1],
  ['Run the full suite', 2, 3],
  ['Release 2.4', 4],
];

const world = await World.start();
try {
  const team = Object.assign(world.team(), { name: 'shop' });
  const [boxes, hosts] = [{}, {}];
  for (const [name, agents] of Object.entries(HOSTS)) {
    hosts[name] = await team.host(name, agents);
    await hosts[name].startRelay();
    for (const agent of agents) boxes[agent] = hosts[name].mailbox(agent);
  }
  async function say(from, to, body, more) {
    boxes[from].drop({ to, body, ...more });
    const mail = await boxes[to].finds((one) => one.body === body);
    boxes[to].move(mail, 'new', 'completed');
    return mail.id;
  }
  for (let turn = 0, endAt = Date.now() + 60_000 * minutes; Date.now() < endAt; turn++) {
    await say(...CHATTER[turn % CHATTER.length], `Step ${turn} is done.`);
    await sleep(100 + 700 * Math.sin(Date.now() / 45_000) ** 2);
  }

  const ci = await team.client('ci');
  for (const [subject, ...blockedBy] of TASKS) await ci.tasks.create({ subject, blockedBy });
  await ci.tasks.complete(await ci.tasks.claim());
  await ci.tasks.claim({ ttlMs: 600_000 });
  await say('designer', 'lead', 'The checkout mock-ups are in design/checkout.');
  const asked = await say('lead', 'coder', 'Orders need a currency column. Can you take the migration?');
  const answered = await say('coder', 'lead', 'Yes. Should old orders default to EUR?', { replyTo: asked });
  await say('lead', 'coder', 'Take it from the shop that made the order.', { replyTo: answered });
  await hosts['gpu-1'].relay.stop();
  boxes.coder.drop({ to: 'reviewer', body: 'The migration is on branch currency. Please have a look.' });
  await sleep(2500);

  const browser = world.closeLater(await launchBrowser());
  const views =
    folder === 'docs'
      ? [['dashboard', 1200, 'light']]
      : [
          ['light', 1200, 'light'],
          ['dark', 1200, 'dark'],
          ['phone', 375, 'dark'],
        ];
  for (const [name, width, colorScheme] of views) {
    const page = await browser.newPage({ viewport: { width, height: 700 }, colorScheme });
    await page.goto(world.hub.addresses.dashboard);
    await page.locator('.card').first().waitFor();
    await page.screenshot({ path: `${folder}/${name}.png`, fullPage: true });
  }
} finally {
  await world.close();
}
