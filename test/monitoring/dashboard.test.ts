import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { CHROMIUM, launchBrowser } from '../support/browser.js';
import { ownWorld, sharedWorld } from '../support/hooks.js';
import { until } from '../support/wait.js';

const world = sharedWorld();

test('its data needs the key of this start, and nothing can be changed through it', async () => {
  const { http, dashboard } = world.hub.addresses;
  const token = await world.team().token('ci');
  const statusWith = async (key, method) =>
    (await fetch(`${http}/page.json`, { method, headers: key && { authorization: `Bearer ${key}` } })).status;
  const key = dashboard.split('#key=')[1];
  expect([
    await statusWith(),
    await statusWith(token),
    await statusWith(key),
    await statusWith(key, 'POST'),
  ]).toEqual([401, 401, 200, 405]);
  expect((await fetch(http)).headers.get('content-security-policy')).toMatch(
    /^default-src 'none'; script-src 'self';/,
  );
});

describe.skipIf(!CHROMIUM)('in Chromium', () => {
  let browser;
  beforeAll(async () => void (browser = await launchBrowser()));
  afterAll(() => browser.close());

  async function open({ hub }, team, options) {
    const page = await world.closeLater(await browser.newContext(options)).newPage();
    const [origins, errors] = [new Set(), []];
    page.on('request', (request) => origins.add(new URL(request.url()).origin));
    page
      .on('pageerror', (error) => errors.push(error))
      .on('console', (message) => errors.push(message.text()));
    await page.goto(hub.addresses.dashboard.replace('#', `?team=${team.name}#`));
    return { page, origins, errors };
  }

  test('it shows traffic, threads, the board and what is stuck as they happen, and bodies as text', async () => {
    const { team, b, alice, bob } = await world.team().connectedPair();
    const { page, origins, errors } = await open(world, team);
    await page.getByRole('status').getByText('Healthy').waitFor();
    expect(page.url()).not.toContain('key');

    const hostile = '<script>document.title="owned"</script><img src=x onerror="alert(1)">';
    alice.drop({ to: 'bob', body: `${hostile}\u001b[31m` });
    bob.drop({ to: 'alice', body: 'An answer', replyTo: (await bob.finds(() => true)).id });
    await alice.receives(1);
    alice.drop({ to: 'alice', body: 'A note apart' });
    await until('three posts', async () => (await page.locator('.post').count()) === 3);
    const threads = await Promise.all(
      (await page.locator('.thread').all()).map((thread) => thread.locator('.body').allTextContents()),
    );
    expect(threads).toEqual([['A note apart'], [`${hostile}\\u001b[31m`, 'An answer']]);
    expect(await page.locator('main script, main img').count()).toBe(0);
    await until('both directions', async () => (await page.locator('#map .link').count()) === 2);
    expect(await page.locator('#map .link title').allTextContents()).toContain('alice to bob: 1 message');
    for (const plot of await page.locator('#plots figure').all())
      await plot.locator('rect').first().waitFor({ state: 'attached' });

    const { tasks } = await team.client('lead');
    await tasks.create({ subject: '<b>Build</b>' });
    await tasks.create({ subject: 'Test', blockedBy: [1] });
    await tasks.cancel(1);
    await b.relay.stop();
    await page.getByRole('status').getByText('2 problems').waitFor();
    expect(await page.locator('#stuck').textContent()).toMatch(
      /host b does not answer.*postrider relay.*Task 1 was cancelled.*task retry 1/,
    );
    expect(await page.locator('.graph .card').allTextContents()).toEqual([
      '1 <b>Build</b>cancelled tasks',
      '2 Teststuck tasks, after 1',
    ]);
    expect(await page.locator('.graph .link').count()).toBe(1);
    expect([[...origins], errors]).toEqual([[world.hub.addresses.http], []]);
  });

  test('it fits a phone, follows the dark scheme, and works by keyboard', async () => {
    const { team, alice, bob } = await world.team().connectedPair();
    alice.drop({ to: 'alice', body: 'x'.repeat(500) });
    bob.drop({ to: 'bob', body: 'Mine' });
    const { tasks } = await team.client('lead');
    for (const id of [0, 1, 2]) await tasks.create({ subject: 'y'.repeat(200), blockedBy: id ? [id] : [] });
    const { page } = await open(world, team, { viewport: { width: 360, height: 740 }, colorScheme: 'dark' });
    await until('both posts and the board', async () => (await page.locator('.post, .card').count()) === 5);
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(360);
    const brightness = async () =>
      Number(/\d+/.exec(await page.evaluate('getComputedStyle(document.body).backgroundColor')));
    expect(await brightness()).toBeLessThan(50);
    await page.emulateMedia({ colorScheme: 'light' });
    expect(await brightness()).toBeGreaterThan(200);

    const focused = () => page.evaluate('document.activeElement.getAttribute("aria-label")');
    await until('Tab to reach bob', () =>
      page.keyboard.press('Tab').then(async () => /^bob,/.test(await focused())),
    );
    await page.keyboard.press('Enter');
    await page.getByRole('heading', { name: 'Conversations of bob' }).waitFor();
    expect(await page.locator('.body').allTextContents()).toEqual(['Mine']);
  });

  test('it does not go on saying healthy without its hub, and asks for the new link after a restart', async () => {
    const own = await ownWorld();
    const team = own.team();
    await team.token('ci');
    const { page } = await open(own, team);
    await page.getByRole('status').getByText('Healthy').waitFor();
    await own.hub.child.stop();
    await page.getByRole('alert').getByText('The hub does not answer').waitFor();
    expect(await page.getByRole('status').textContent()).toBe('Unknown');
    await own.hub.start();
    await page.getByRole('alert').getByText('Open the link').waitFor();
  });
});
