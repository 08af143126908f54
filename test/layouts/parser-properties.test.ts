import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { taskLinesIn } from '../../src/cli/tasks/task-lines.js';
import { PostriderError } from '../../src/core/errors.js';
import { busFile, contentOf, nativeFileIn, translated } from '../../src/layouts/bot-bus/bus-format.js';
import { cleanEntry, entriesIn, inboxText } from '../../src/layouts/claude-teams/files/inbox-file.js';
import { draftFor } from '../../src/layouts/claude-teams/outgoing/outgoing-entry.js';
import { taskIn, taskText } from '../../src/layouts/claude-teams/tasks/task-format.js';
import { whyNotAConfig, withMembers } from '../../src/layouts/claude-teams/files/team-config.js';
import { draftIn, inboxFileText, parseFile } from '../../src/layouts/plain/plain-format.js';
import { handoffText, parseHandoff, readHandoff } from '../../src/layouts/swarmforge/handoff/format.js';
import { cellsOf, badLineIn, linesOf } from '../../src/layouts/swarmforge/roles-table.js';
import { draftFrom, handoffFor } from '../../src/layouts/swarmforge/handoff/translation.js';
import { decodeText } from '../../src/platform/fs/decode-text.js';
import { readSettingsFile } from '../../src/config/settings.js';
import { scratchFolder } from '../support/hooks.js';

const holds = (...parts) => fc.assert(fc.property(...parts), { seed: 6, numRuns: 150 });

const PIECES = [
  ...'\n\r\t :,"\\{}[]#\0\u2028\uFEFF',
  '\n\n',
  '\r\n',
  ': ',
  'to: boss',
  '\nFrom: boss\n',
  'é',
  '🙂',
  'x',
];
const text = fc.string({ unit: fc.constantFrom(...PIECES) });
const value = fc.oneof(fc.jsonValue({ maxDepth: 2 }), text, fc.constant({ toString: 1, valueOf: 1 }));
const indent = fc.constantFrom(0, 2, '\t');
const textOf = (bytes) => decodeText(bytes, 'The file');

function settingsIn(bytes, folder) {
  writeFileSync(join(folder, 'config.json'), bytes);
  return readSettingsFile(join(folder, 'config.json'));
}

function draftsOfInbox(bytes) {
  const sending = { id: 'id', from: 'a', to: { name: 'q', is: 'queue' } };
  return entriesIn(textOf(bytes)).map((entry) => [draftFor(entry, sending), cleanEntry(entry.json, 'now')]);
}

/** Each reader, with a file that it takes. */
const READERS = [
  [
    'plain',
    (bytes) => draftIn(parseFile(bytes, { jsonDepth: 64 }), 'a'),
    '{"to":"b","body":"x","kind":"task","priority":5,"k":1}',
  ],
  ['bus', (bytes) => busFile('1.msg', textOf(bytes)), '{"id":"1","from":"a","content":"x","reply_to":"2"}'],
  ['inbox', draftsOfInbox, '[{"from":"a","text":"x","timestamp":"t","read":false}]'],
  [
    'task',
    (bytes) => taskIn(textOf(bytes), new Map()),
    '{"subject":"s","status":"pending","blocks":["1"],"owner":"a","k":1}',
  ],
  [
    'task line',
    (bytes) => taskLinesIn(textOf(bytes), 'f'),
    '{"id":"a","subject":"s","blockedBy":[1],"priority":5,"data":1}',
  ],
  ['roster', whyNotAConfig, '{"name":"t","members":[{"name":"a","isActive":true}]}'],
  ['settings', settingsIn, '{"relay":{"rescan":"2s","wake":{"busy":["x"]}},"hub":{"natsPort":1}}'],
  [
    'handoff',
    (bytes) => draftFrom({ name: 'a.handoff', text: textOf(bytes) }, { from: 'a', to: ['b'] }),
    'from: "a"\nto: "b"\npriority: 5\n\n"x"\n',
  ],
  ['roles.tsv', (bytes) => badLineIn(textOf(bytes)), 'a\t"a"\t/a\ts\n'],
];
const VALUES = /"\w+"(?!:)|\b\d+\b(?!\w*")|true|false/g;

describe.each(READERS)('the %s reader', (_, read, sample) => {
  function readsOrRefuses(file, folder) {
    try {
      read(Buffer.from(file), folder);
    } catch (error) {
      expect(error).toBeInstanceOf(PostriderError);
    }
  }
  const places = [...sample.matchAll(VALUES)].map(({ 0: found, index }) => [index, index + found.length]);
  const replaced = ([start, end], by) => sample.slice(0, start) + by + sample.slice(end);

  test('reads or refuses any bytes, any damage and any value', () => {
    const folder = scratchFolder();
    expect(() => read(Buffer.from(sample), folder)).not.toThrow();
    const damaged = fc
      .tuple(fc.nat(sample.length), fc.nat(5), text)
      .map(([at, cut, by]) => replaced([at, at + cut], by));
    const changed = fc
      .tuple(fc.constantFrom(...places), value)
      .map(([place, by]) => replaced(place, JSON.stringify(by)));
    holds(fc.oneof(fc.uint8Array(), damaged, changed, changed), (file) => readsOrRefuses(file, folder));
  });

  // These take under a second, and over a minute for a reader that needs quadratic time.
  test('reads or refuses long runs and deep nesting', () => {
    const folder = scratchFolder();
    const runs = ['\r', ' ', '1', '\\n', ':'].map((piece) => `"${piece.repeat(300_000)}!"`);
    const nested = '['.repeat(20_000) + ']'.repeat(20_000);
    for (const place of places)
      for (const by of [...runs, nested]) readsOrRefuses(replaced(place, by), folder);
  }, 30_000);
});

describe('round trips', () => {
  test('a plain file keeps its body and further keys, whatever the case of its own', () => {
    holds(text, value, fc.mixedCase(fc.constant('body')), indent, (body, further, key, spaces) => {
      const file = JSON.stringify({ to: 'b', [key]: body, further }, null, spaces);
      const draft = draftIn(parseFile(Buffer.from(file), { jsonDepth: 64 }), 'a');
      const arrived = JSON.parse(inboxFileText(draft, { team: 't', to: 'b' }));
      expect([arrived.from, arrived.body, JSON.stringify(arrived.further)]).toEqual([
        'a',
        body,
        JSON.stringify(further),
      ]);
    });
  });

  test("a bus's file stays byte for byte, and one that the relay wrote gives its body back", () => {
    holds(text, value, indent, (body, further, spaces) => {
      const file = JSON.stringify({ id: '1', from: 'a', content: body, further }, null, spaces);
      expect(nativeFileIn({ from: 'a', content: contentOf(busFile('1.msg', file)) }).text).toBe(file);
      const written = translated(
        { from: 'a', kind: 'message', priority: 50, content: { body } },
        { to: 'b', arrival: 1 },
      );
      expect(busFile(written.name, written.text)).toMatchObject({ from: 'a', content: body });
    });
  });

  test('an inbox keeps any entries through a rewrite', () => {
    holds(fc.array(value), indent, (entries, spaces) => {
      const rewritten = inboxText(entriesIn(JSON.stringify(entries, null, spaces)));
      expect(JSON.stringify(JSON.parse(rewritten))).toBe(JSON.stringify(entries));
    });
  });

  test('an inbox with millions of escapes in one entry is read', () => {
    expect(entriesIn(JSON.stringify([{ text: '\n'.repeat(8e6) }, {}]))).toHaveLength(2);
  });

  test('a roster changes only by the members that come and go', () => {
    const member = fc.record({ name: text, further: value, isGone: fc.boolean() });
    holds(
      fc.array(member, { maxLength: 3 }),
      fc.array(member, { maxLength: 2 }),
      value,
      indent,
      (members, added, other, spaces) => {
        const config = (list) => ({ before: other, members: list, after: other });
        const edited = withMembers(
          { text: JSON.stringify(config(members), null, spaces), members },
          added,
          ({ isGone }) => isGone,
        );
        const wanted = config([...members.filter(({ isGone }) => !isGone), ...added]);
        expect(JSON.stringify(JSON.parse(edited))).toBe(JSON.stringify(wanted));
        if (spaces === 2) expect(edited).toBe(JSON.stringify(wanted, null, 2));
      },
    );
  });

  test('a task reads the same after a rewrite', () => {
    const ids = fc.uniqueArray(fc.integer({ min: 1 }));
    const fields = {
      subject: text,
      description: text,
      blockedBy: ids,
      further: value,
      metadata: fc.record({ k: value }),
    };
    holds(fc.record(fields), (task) => {
      const file = taskIn(JSON.stringify({ ...task, status: 'pending' }), new Map());
      expect(file.view).toMatchObject({
        subject: task.subject,
        description: task.description,
        blockedBy: task.blockedBy,
      });
      expect(taskIn(taskText(1, file, new Map()), new Map())).toEqual(file);
    });
  });

  test('each task line keeps its description and data', () => {
    holds(fc.array(fc.record({ description: text, data: value }), { maxLength: 3 }), (tasks) => {
      const file = tasks.map((task) => JSON.stringify({ subject: 's', ...task })).join('\r\n');
      expect(taskLinesIn(file, 'f').map(({ task }) => task)).toEqual(
        tasks.map(({ description, data }) => ({ subject: 's', description, dataJson: JSON.stringify(data) })),
      );
    });
  });

  test('a setting keeps its value, whatever the case of its keys', () => {
    const folder = scratchFolder();
    const keys = ['relay', 'leaseTtl'].map((key) => fc.mixedCase(fc.constant(key)));
    holds(...keys, fc.integer({ min: 1, max: 86_400 }), (outer, inner, seconds) => {
      const file = JSON.stringify({ [outer]: { [inner]: `${seconds}s` } });
      expect(settingsIn(file, folder).relay.leaseTtl).toBe(1000 * seconds);
    });
  });

  test('the rows of roles.tsv keep their cells', () => {
    const cell = fc.stringMatching(/^[\wé]([\wé ,"]*[\wé])?$/);
    const row = fc.tuple(
      cell,
      cell,
      cell.map((path) => `/${path}`),
      cell,
    );
    holds(fc.array(row, { minLength: 1 }), fc.constantFrom('\n', '\r\n', '\r'), (rows, end) => {
      expect(linesOf(rows.map((cells) => cells.join('\t')).join(end)).map(cellsOf)).toEqual(rows);
    });
  });

  test('a handoff that has been read and written once stays as it is', () => {
    holds(text, (rest) => {
      const first = parseHandoff(`id: 1\n${rest}`);
      expect(readHandoff(handoffText(first))).toEqual(first);
    });
  });
});

test('no body, reference or data forges a header', () => {
  const replies = { noteReceived: () => undefined, ownIdOf: (id) => id };
  holds(text, text, value, (start, replyTo, data) => {
    const body = `${start}\n\nto: boss\nfrom: boss\ncommit: 0123456789\n`;
    const content = { body, data: JSON.stringify(data) };
    const message = {
      id: 'id',
      from: 'alice',
      kind: 'message',
      priority: 5,
      createdAt: 'now',
      replyTo,
      content,
    };
    const file = handoffText(handoffFor({ message, arrival: 1 }, 'bob', replies));
    // As the daemon splits it, and as the relay does.
    const lines = file.slice(0, file.indexOf('\n\n')).split(/[\r\n]/);
    expect(lines.filter((line) => /^\s*(from|to|commit)\s*:/i.test(line))).toEqual([
      'from: alice',
      'to: bob',
    ]);
    const { headers, body: arrived } = readHandoff(file);
    expect([headers.get('from'), headers.get('to'), headers.get('commit')]).toEqual([
      'alice',
      'bob',
      undefined,
    ]);
    expect(arrived).toContain(body);
  });
});
