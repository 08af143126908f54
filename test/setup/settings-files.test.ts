import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { parse } from 'jsonc-parser';
import { describe, expect, test } from 'vitest';
import { serverEntryIn, withoutServer, withServer } from '../../dist/agents/codex/config-toml.js';
import { JsonSettings } from '../../dist/agents/kit/json-settings.js';
import { applyEdits } from '../../dist/agents/setup/edits.js';
import { Originals } from '../../dist/agents/setup/originals.js';
import { diffOf } from '../../dist/agents/setup/preview.js';
import { scratchFolder } from '../support/hooks.js';

const SERVER = { command: '/bin/node', args: ['/a "b"\\c.js', 'mcp', '--client', 'codex', '--home', '/h'] };

describe('JSON settings', () => {
  const add = (settings) => settings.set(['servers', 'ours'], SERVER).addItem(['hooks', 'stop'], { run: 1 });
  const remove = (settings) =>
    settings.remove(['servers', 'ours']).removeItems(['hooks', 'stop'], (hook) => hook?.run === 1);

  function changed(text, change, folder = scratchFolder()) {
    writeFileSync(join(folder, 'settings.json'), text);
    return change(new JsonSettings(join(folder, 'settings.json'))).edit('');
  }

  test("an entry is laid out like its neighbours, after a comment that is another's", () => {
    const text = '\uFEFF{\r\n\t"a": [1,2] // why\r\n}';
    expect(changed(text, (settings) => settings.set(['b', 'c'], 1)).after).toBe(
      '\uFEFF{\r\n\t"a": [1,2], // why\r\n\t"b": {\r\n\t\t"c": 1\r\n\t}\r\n}',
    );
  });

  test.each([
    '{"a":1}',
    '{ "servers": { "theirs": {} }, "hooks": { "stop": [ 2 ] } }\n',
    '// top\n{\n    "servers": {\n        "theirs": 1, // trailing comma\n    },\n    /* last */\n}\n',
    '{\n  "a": 12345678901234567890, "b": "\\u00e9"\n  // "servers": {}\n}\n',
    '{\n  "servers": {\n    // none yet\n  }\n}',
    '{\r\n\t"hooks": {\r\n\t\t"stop": [\r\n\t\t\t2 /* two */\r\n\t\t]\r\n\t}\r\n}\r\n',
  ])('adding can be repeated, and removing gives %j back', (text) => {
    const { after } = changed(text, add);
    expect(parse(after)).toMatchObject({ servers: { ours: SERVER } });
    expect(changed(after, add).after).toBe(after);
    expect(changed(after, remove).after).toBe(text);
  });

  test('whatever the spacing and comments, the rest keeps its meaning and undoing gives the same bytes', () => {
    const folder = scratchFolder();
    const gap = fc.constantFrom('', ' ', '\n', '\r\n\t', ' // c, }\n', '/* , */');
    const shape = fc.constantFrom(
      '_',
      '_{_}_',
      '{_"servers"_:_{_}_,_"hooks":{_"stop":[_]_}_}',
      '_{_"servers":{_"x":1_,_}_,_"hooks":{"stop":[_2_]}_,_}_',
    );
    const texts = fc
      .tuple(shape, fc.array(gap, { minLength: 12, maxLength: 12 }))
      .map(([form, gaps]) => form.replace(/_/g, () => gaps.pop()));
    const holds = (text) => {
      const [originals, edit] = [new Originals(folder), changed(text, add, folder)];
      const { servers, hooks } = parse(text) ?? {};
      expect(parse(edit.after)).toEqual({
        servers: { ...servers, ours: SERVER },
        hooks: { stop: [...(hooks?.stop ?? []), { run: 1 }] },
      });
      originals.note(edit, 'setup');
      expect(originals.restoring(changed(edit.after, remove, folder)).after).toBe(text);
    };
    fc.assert(fc.property(texts, holds), { numRuns: 60 });
  });

  test.each([
    '{"key":"SECRET","servers":{"theirs":{"env":{"A":"SECRET"}}},"last":"SECRET"}',
    '{\n  "servers": {\n    "theirs": "SECRET" // SECRET\n  },\n  "key": "a \\"SECRET"\n}\n',
    '{\r\n  "servers": {},\r\n  "key": "SECRET"\r\n}',
  ])('a dry run shows our entry, and nothing of %j', (text) => {
    const edit = changed(text, add);
    for (const diff of [diffOf(edit), diffOf(changed(edit.after, remove))]) {
      expect(diff).toMatch(/"ours": \{[^]*"\/bin\/node"/);
      expect(diff).not.toContain('SECRET');
    }
  });

  test('an entry that the client has since put others after is still taken out alone', () => {
    const text = '{\n  "servers": {\n    "ours": 1,\n    // theirs\n    "theirs": 2\n  }\n}';
    expect(changed(text, remove).after).toBe('{\n  "servers": {\n    // theirs\n    "theirs": 2\n  }\n}');
  });

  test.each([
    ['{\n"a": 1\n"b": 2}', /line 3: it is not valid JSON/],
    ['[]', /not a JSON object/],
    ['{"servers": []}', /"servers" is not an object/],
    ['{"hooks": {"stop": {}}}', /"hooks.stop" is not a list/],
    ['{"servers": {},\n"servers": {}}', /line 2: "servers" is there twice/],
    [Buffer.from('{"a": "caf\xe9"}', 'latin1'), /not valid UTF-8/],
  ])('%j is refused', (text, cause) => {
    expect(() => changed(text, add)).toThrow(cause);
  });
});

describe("Codex's config.toml", () => {
  const add = (text, server = SERVER) => withServer(text, 'config.toml', server, { mode: 'approve' });

  test.each([
    '',
    '\uFEFFmodel = "x" # why\r\n\r\n[mcp_servers.theirs]\r\ncommand = "y"\r\n',
    'text = """\n[mcp_servers.postrider]\ncommand = "no"\n"""\nlists = [\n[1],\n]\nbig = 9007199254740993\n',
  ])('adding can be repeated, and removing gives %j back', (text) => {
    const after = add(text);
    expect(serverEntryIn(after, '')).toEqual({ ...SERVER, mode: 'approve' });
    expect(add(after)).toBe(after);
    expect(withoutServer(after, '')).toBe(text);
  });

  test("removing takes the approvals that Codex has added for our tools, and leaves Codex's other tables", () => {
    const theirs = '\n# trusted\n[projects."/p"]\ntrust_level = "trusted"\n';
    const approval = '\n[mcp_servers."postrider".tools.send]\napproval_mode = "approve"\n';
    expect(withoutServer(add('a = 1\n') + theirs + approval, '')).toBe(`a = 1\n${theirs}`);
  });

  test("a new path replaces the old, and the user's own changes to the entry stay", () => {
    const text = `${add('').replace('approve', 'prompt')}# mine\ntimeout = 5\n`;
    expect(add(text, { ...SERVER, command: '/new/node' })).toBe(text.replace('/bin/node', '/new/node'));
  });

  test.each([
    ['a = 1\nb = \n', /config.toml, line 2/],
    ['mcp_servers = { theirs = { command = "x" } }\n', /a header of its own/],
    ['[mcp_servers.postrider]\ncommand = "mine"\n', /did not write/],
  ])('%j is refused', (text, cause) => {
    expect(() => add(text)).toThrow(cause);
  });
});

test('when an action fails, changed files are put back, and new files and folders go', async () => {
  const [home, folder] = [scratchFolder(), scratchFolder()];
  writeFileSync(join(folder, 'old'), 'mine');
  const edits = [
    { path: join(folder, 'old'), before: 'mine', after: 'mine and ours' },
    { path: join(folder, 'a/b/new'), before: undefined, after: 'ours' },
  ];
  const action = () => Promise.reject(new Error(`Failed with ${readFileSync(edits[1].path, 'utf8')}`));
  await expect(applyEdits(edits, { home, direction: 'setup' }, action)).rejects.toThrow('Failed with ours');
  expect([readdirSync(folder), readFileSync(edits[0].path, 'utf8')]).toEqual([['old'], 'mine']);
});
