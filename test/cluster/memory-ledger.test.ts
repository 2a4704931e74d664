import { createMemoryLedger } from '../../src/cluster/memory-ledger.js';
import { ledgerContract } from '../fixtures/ledger-contract.js';

ledgerContract(() => ({ ledger: createMemoryLedger(), namespace: 'shop' }));
