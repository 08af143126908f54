import { distance } from 'fastest-levenshtein';
import { z } from 'zod';
import { quoted } from '../text/text.js';

/** Signs in a host's place for whatever a gateway or the hub publishes. No name can look like it. */
export const GATEWAY = '@gateway';
/** The sender of notices. */
export const POSTMASTER = 'postrider';
export const EVERYONE = '*';
export const DEFAULT_QUEUE = 'tasks';
/** No configured limit can exceed this, so that a name always fits in a file name. */
export const LONGEST_NAME = 128;

const NAME = /^\w[\w.-]*$/;

/** A valid name is safe as one path segment and, with its dots escaped, as one subject token. */
export function isName(text: string): boolean {
  return text.length <= LONGEST_NAME && NAME.test(text) && !text.includes('..');
}

export function whyNotAName(text: string): string {
  const rule =
    text.length > LONGEST_NAME
      ? 'it is too long'
      : 'use letters, digits, "_", "-" and single dots, with no "-" or "." first';
  return `${quoted(text)} is not a valid name: ${rule}`;
}

export const nameSchema = z.string().refine(isName, { error: (issue) => whyNotAName(String(issue.input)) });

/** The agent that a host's command line speaks as. It has no folder. */
export function cliAgentOf(host: string): string {
  return `${host}-cli`;
}

/** Two of these names that a disk which ignores case would take for one, the earlier first. */
export function caseCollisionIn(names: readonly string[]): [string, string] | undefined {
  const firsts = new Map<string, string>();
  for (const name of names) {
    const first = firsts.get(name.toLowerCase()) ?? name;
    if (first !== name) return [first, name];
    firsts.set(name.toLowerCase(), name);
  }
  return undefined;
}

export function nearestNames(name: string, known: readonly string[]): string[] {
  return known
    .map((candidate) => ({ candidate, edits: distance(name.toLowerCase(), candidate.toLowerCase()) }))
    .sort((a, b) => a.edits - b.edits)
    .slice(0, 3)
    .map(({ candidate }) => candidate);
}
