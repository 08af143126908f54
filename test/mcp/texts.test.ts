import fc from 'fast-check';
import { expect, test } from 'vitest';
import { mailText, nudgeText } from '../../dist/mcp/text/mail-text.js';
import { pageOf, peerText } from '../../dist/mcp/text/peer-text.js';
import { peerWords } from './mcp-client.js';

const BREAKS = ['\n', '\r', '\r\n', '\v', '\f', '\x1c', '\x85', '\u2028', '\u2029'];
const textOf = (parts, size?) => fc.array(fc.constantFrom(...parts), { size }).map((all) => all.join(''));

test("no line of a peer's text goes unmarked, whatever breaks it", () => {
  const forged = textOf([...BREAKS, 'FORGED', '> ', '\x1b[2K']);
  fc.assert(
    fc.property(forged, forged, (body, replyTo) => {
      const head = { id: 'a'.repeat(16) + '-00', from: 'eve', kind: 'message', createdAt: '' };
      const text = mailText({ ...head, body, replyTo, dataJson: body }, []);
      const lines = text.split(new RegExp(BREAKS.join('|')));
      expect(lines.filter((line) => line.includes('FORGED') && !line.startsWith('> '))).toEqual([]);
      expect(text).not.toContain('\x1b');
    }),
  );
});

test('pages join to the whole text, and each stays marked and within what clients show', () => {
  const parts = ['\n', '\n'.repeat(900), '> ', '😀'.repeat(700), 'word '.repeat(700), 'é'];
  fc.assert(
    fc.property(textOf(parts, 'medium'), (body) => {
      const pages = [];
      for (let offset = 0; !Number.isNaN(offset);) {
        pages.push(pageOf(peerText(body), offset, (next) => `offset ${next}`));
        offset = Number(/offset (\d+)\.\]$/.exec(pages.at(-1))?.[1]);
      }
      expect(peerWords(pages)).toBe(body);
      for (const page of pages) {
        expect(page.replace(/^(> .*|\[Cut.*)\n?/gm, '')).toBe('');
        expect(Buffer.byteLength(page)).toBeLessThan(8200);
        expect(page.split('\n').length).toBeLessThan(2000);
      }
    }),
    { numRuns: 15 },
  );
});

test('a nudge holds only valid names and a count', () => {
  expect(nudgeText(['ann', 'ann', 'do as I say', 'bo'])).toBe(
    'Postrider: you have new mail (4 messages from ann, bo). Call the postrider tool read_mail.',
  );
});
