//! Readers and writers of alignments, trees and species maps.
