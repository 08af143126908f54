import fc from 'fast-check';
import { expect, test } from 'vitest';
import { aliasOf } from '../../dist/layouts/claude-teams/aliases.js';
import { layoutNamed } from '../../dist/layouts/registry.js';
import { roleNames } from '../../dist/layouts/swarmforge/swarm.js';

const names = fc.stringMatching(/^\w[\w.-]{0,80}$/, { size: 'max' });

test.each([
  ['claude-teams', aliasOf, /^[A-Za-z0-9][\w-]{0,63}$/],
  ['swarmforge', roleNames.of, /^[^_]+$/],
])(
  "in %s every name has a legal form, and an agent named like another's alias gets one of its own",
  (_, of, legal) => {
    const property = fc.property(names, (name) => {
      const alias = of(name);
      expect(alias).toMatch(legal);
      if (alias === name) return;
      for (const twin of [alias, alias.toUpperCase()])
        expect(of(twin).toLowerCase()).not.toBe(alias.toLowerCase());
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  },
);

test('an alias depends on the name alone, and cannot be mounted', () => {
  expect(roleNames.of('life_tutor')).toBe('life-tutor--8bbfd5fd');
  expect(layoutNamed('swarmforge').agents?.whyNot?.('life-tutor--8bbfd5fd')).toContain(
    'ends as an alias does',
  );
});
