import js from '@eslint/js';
import globals from 'globals';
import ts from 'typescript-eslint';

// A folder may import only the folders before it.
export const LAYERS = [
  'rules/job',
  'rules/deployers',
  'rules/version',
  'rules/prerequisites',
  'rules/plan',
  'rules/runs',
  'rules/pods',
  'rules/facts',
  'rules/checks',
  'rules/grounds',
  'rules/verdict',
  'rules/edits',
  'rules/questions',
  'manifests',
  'runtime',
  'cluster/client',
  'cluster/ledger',
  'cluster/self',
  'cluster/deployers',
  'cluster/facts',
  'cluster/observer',
  'cluster/cache',
  'admission',
  'controller',
  'tls',
  'commands',
];

/** Matches an import of `folder` from `layer`. The subfolders of one folder reach each other without its name. */
function importOf(folder, layer) {
  const [top, sub] = folder.split('/');
  return `^(\\.\\./)+${layer.startsWith(`${top}/`) ? `(${top}/)?${sub}` : folder}(/|\\.js$)`;
}

function importRules(layer, index) {
  const patterns = LAYERS.slice(index + 1).map((later) => ({
    regex: importOf(later, layer),
    message: `src/${layer} may not depend on src/${later}.`,
  }));
  if (!layer.startsWith('cluster/')) {
    patterns.push({
      group: ['@kubernetes/*'],
      allowTypeImports: true,
      message: 'Only src/cluster talks to Kubernetes. Elsewhere, import its types alone.',
    });
  }
  if (layer.startsWith('rules/')) {
    patterns.push({
      regex: '^(?!\\.\\.?/|(node:crypto|zod|@kubernetes/client-node)$)',
      message: 'Rules are pure: they import each other, node:crypto, zod and the types of Kubernetes.',
    });
  }
  return { files: [`src/${layer}/**`, `src/${layer}.ts`], rules: { 'no-restricted-imports': ['error', { patterns }] } };
}

export default ts.config(
  { ignores: ['dist', '.tools'] },
  js.configs.recommended,
  ts.configs.recommended,
  { languageOptions: { globals: globals.node } },
  { rules: { '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true }] } },
  // No type checker reads the tests.
  { files: ['test/**'], languageOptions: { globals: { NodeJS: false } }, rules: { 'no-undef': 'error' } },
  {
    files: ['src/**'],
    extends: [ts.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true }],
      '@typescript-eslint/switch-exhaustiveness-check': ['error', { considerDefaultExhaustiveForUnions: true }],
      complexity: ['error', { max: 20, variant: 'modified' }],
      'max-depth': ['error', 4],
      'max-lines': ['error', 300],
    },
  },
  {
    files: ['src/rules/**'],
    rules: {
      'no-restricted-globals': ['error', 'process', 'console', 'setTimeout', 'fetch'],
      'no-restricted-properties': [
        'error',
        { object: 'Date', property: 'now' },
        { object: 'Math', property: 'random' },
      ],
    },
  },
  LAYERS.map(importRules),
);
