import { readdirSync } from 'node:fs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { createLog } from '../../../src/config/log.js';
import { idSequence } from '../../../src/core/mail/message-id.js';
import { botBusLayout } from '../../../src/layouts/bot-bus/bot-bus-layout.js';
import { readSettings } from '../../../src/config/settings.js';
import { Journal } from '../../../src/relay/journal/journal.js';
import { scratchFolder } from '../../support/hooks.js';
import { BotBus } from '../../support/bot-bus.js';

describe('the send.sh that ships', () => {
  test('writes any text as valid JSON', () => {
    const bus = new BotBus(scratchFolder());
    const content = `-n "é😀" \\ \\n %s $(id) \t\x1b[0m\r${'x'.repeat(100_000)}\n\n`;
    const id = bus.sendSh('a', 'b', content, '1-2-3');
    expect(id).toMatch(/^\d{19}-\d+-\d+$/);
    expect(bus.inbox('b')).toMatchObject([
      { name: `${id}.msg`, id, from: 'a', to: 'b', content, reply_to: '1-2-3' },
    ]);
  });

  test.each([[['a', '../b', 'hi']], [['a"', 'b', 'hi']], [['a', 'b', 'hi', 'x"']], [['a', 'b']]])(
    'refuses %j',
    (args) => {
      const bus = new BotBus(scratchFolder());
      expect(() => bus.sendSh(...args)).toThrow('send.sh: ');
      expect(readdirSync(bus.root)).toEqual([]);
    },
  );
});

describe('a file from another bus', () => {
  async function deliver(...files) {
    const root = scratchFolder();
    const store = await Journal.open(scratchFolder());
    onTestFinished(() => store.close());
    const context = {
      team: 't',
      log: createLog('silent'),
      store,
      limits: () => readSettings(root).limits,
    };
    const mount = botBusLayout.open({ root, options: {} }, context);
    const newId = idSequence();
    const deliveries = files.map(({ name = '1-2-3.msg', ...fields }, arrival) => {
      const text = `${name}\n${JSON.stringify({ id: '1-2-3', from: 'bob', content: 'hi', ...fields })}`;
      const content = { body: 'hi', native: { layout: 'bot-bus', text } };
      return { arrival, message: { id: newId(), from: 'bob', kind: 'message', content } };
    });
    const results = await mount.stage('alice', deliveries);
    await mount.commit(
      'alice',
      results.flatMap(({ ticket }) => ticket ?? []),
    );
    return { results: results.map(({ result }) => result), names: new BotBus(root).list('alice') };
  }

  test.each([
    { from: 'carol' },
    { name: '../../x.msg' },
    { name: 'watch.sh' },
    { id: '1; reboot' },
    { content: 'other' },
  ])('is refused with %j', async (file) =>
    expect(await deliver(file)).toEqual({ results: ['refused'], names: [] }),
  );

  test('never replaces a waiting file of the same name', async () => {
    expect((await deliver({}, {})).names).toEqual(['1-2-3.msg', '1-2-3_1.msg']);
  });
});
