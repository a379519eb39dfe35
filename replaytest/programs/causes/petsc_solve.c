/* Rank 1 computes a norm that the other ranks do not, while they solve. */
#include <petscksp.h>

int main(int argc, char **argv)
{
    PetscInt first, end;
    PetscReal norm;
    Vec solution, right_side;
    Mat matrix;
    KSP solver;

    PetscInitialize(&argc, &argv, NULL, NULL);
    MatCreateAIJ(PETSC_COMM_WORLD, 4, 4, PETSC_DETERMINE, PETSC_DETERMINE, 1, NULL, 0, NULL,
                 &matrix);
    MatGetOwnershipRange(matrix, &first, &end);
    for (PetscInt row = first; row < end; row++)
        MatSetValue(matrix, row, row, row + 1, INSERT_VALUES);
    MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY);
    MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY);
    MatCreateVecs(matrix, &solution, &right_side);
    VecSet(right_side, 1);
    KSPCreate(PETSC_COMM_WORLD, &solver);
    KSPSetOperators(solver, matrix, matrix);
    KSPSolve(solver, right_side, solution);
    puts("started");
    fflush(stdout);
    if (first == 4)
        MatNorm(matrix, NORM_FROBENIUS, &norm); /* extra call */
    else
        KSPSolve(solver, solution, right_side); /* expected call */
    PetscFinalize();
}
