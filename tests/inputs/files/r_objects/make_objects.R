# Write the .rds files of tests/inputs/test_r_objects.py. Run in this directory:
#   Rscript make_objects.R bioconductor   # DESeq2 1.38, edgeR 3.40, SingleCellExperiment 1.20
#   Rscript make_objects.R seurat         # once with SeuratObject 4, once with SeuratObject 5
suppressPackageStartupMessages(library(Matrix))
save_object <- function(value, name) saveRDS(value, paste0(name, ".rds"), compress = "xz")

# The tests compute the same counts and labels.
counts <- outer(1:30, 1:8, function(gene, sample) (gene * sample^2) %% 23 * (gene %% 7))
storage.mode(counts) <- "integer"
dimnames(counts) <- list(paste0("gene", 1:30), paste0("s", 1:8))
sparse <- as(counts + 0, "CsparseMatrix")
label <- factor(c("mDC", "MDC", "NA", NA, "mDC", "MDC", "NA", "mDC"))
samples <- data.frame(
  group = factor(rep(c("control", "treated"), each = 4)), label = label, age = c(NA, 31:37),
  site = c("Zürich", NA, rep("Oslo", 6)), row.names = colnames(counts)
)
components <- matrix(1:16 / 2, 8, dimnames = list(colnames(counts), c("PC_1", "PC_2")))

write_bioconductor <- function() {
  suppressPackageStartupMessages({
    library(DESeq2)
    library(SingleCellExperiment)
  })
  genes <- data.frame(gene_name = paste0("G", 1:30))
  experiment <- SummarizedExperiment(
    list(doubled = 2 * counts, counts = counts), colData = samples, rowData = genes
  )
  save_object(experiment, "summarized_experiment")

  ranges <- GRanges("chr1", IRanges(1:30 * 100, width = 50))
  rowRanges(experiment) <- setNames(split(ranges, 1:30), rownames(counts))
  experiment$group <- Rle(experiment$group)
  experiment$nested <- DataFrame(x = 1:8)
  # rdata alone cannot parse these. A fitted DESeqDataSet has compiled code with a nested function.
  nested <- compiler::cmpfun(eval(quote(function() function(x) x + 1), globalenv()))
  metadata(experiment) <- list(raw(3), .BaseNamespaceEnv, as.environment("package:stats"), nested)
  suppressWarnings(save_object(experiment, "ranged_experiment"))

  dataset <- DESeqDataSetFromMatrix(counts, samples, ~group)
  environment(dataset@design) <- globalenv()
  save_object(DESeq(dataset, fitType = "mean", quiet = TRUE), "deseq_dataset")
  quantification <- list(counts = counts, length = counts + 1000, countsFromAbundance = "no")
  dataset <- DESeqDataSetFromTximport(quantification, samples, design(dataset))
  save_object(dataset, "deseq_tximport")

  cells <- SingleCellExperiment(
    list(counts = sparse, doubled = as(2 * sparse, "TsparseMatrix")),
    colData = samples, reducedDims = list(PCA = components)
  )
  save_object(cells, "single_cell_experiment")
  assay(cells, "counts") <- DelayedArray::DelayedArray(counts)
  save_object(cells, "delayed_assay")

  save_object(ExpressionSet(counts, AnnotatedDataFrame(samples)), "expression_set")
  save_object(edgeR::DGEList(counts, samples = samples, genes = genes), "dge_list")
  save_object(sparse, "sparse_matrix")
  save_object(as(sparse, "RsparseMatrix"), "row_sparse_matrix")
  save_object(as(sparse, "denseMatrix"), "dense_matrix")
  save_object(samples, "samples")
  colnames(counts)[2] <- "s1"
  save_object(counts, "repeated_matrix")
  save_object(as.data.frame(counts), "repeated_frame")
}

write_seurat <- function() {
  suppressPackageStartupMessages(library(SeuratObject))
  version <- packageVersion("SeuratObject")$major
  cells <- CreateSeuratObject(sparse, meta.data = samples)
  if (version >= 5) {
    LayerData(cells, "data") <- 2 * sparse
  } else {
    cells <- SetAssayData(cells, "data", 2 * sparse)
  }
  cells[["pca"]] <- CreateDimReducObject(components, key = "PC_", assay = "RNA")
  Idents(cells) <- "group"
  if (version >= 5) {
    split_cells <- cells
    split_cells[["RNA"]] <- split(cells[["RNA"]], rep(c("b", "a.1"), 4))
    save_object(split_cells, "seurat5_split")
  }
  cells[["integrated"]] <- CreateAssayObject(data = counts[1:5, ] - 3)
  DefaultAssay(cells) <- "integrated"
  save_object(cells, paste0("seurat", version))
}

if (commandArgs(TRUE) == "seurat") write_seurat() else write_bioconductor()
